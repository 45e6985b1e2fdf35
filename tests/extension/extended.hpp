#pragma once

#include <functional>
#include <string>

#include "apps/kit/conformance/conformance.hpp"
#include "apps/kit/conformance/suites.hpp"
#include "apps/kit/expectations.hpp"
#include "plait/plugin.hpp"
#include "platform/variables.hpp"

namespace plait::kit {

inline RuntimeOptions with(std::function<void(Registry&)> change) {
  return {.extensions = {extension(std::move(change))}};
}

/// The path of a plugin of apps/examples/extending.
inline std::string example(const std::string& name) {
  return variable("PLAIT_EXAMPLES").value() + "/lib" + name + ".so";
}

/// What the suites of the changed parts object to, a line for each check.
inline std::string objections_to(const RuntimeOptions& options) {
  const Checks checks = conformance_checks(options);
  std::string text = checks.empty() ? "there is nothing to check" : "";
  for (const Check& check : checks) {
    try {
      check.run();
    } catch (const std::exception& error) {
      text += check.name + ": " + error.what() + "\n";
    }
  }
  return text;
}

}  // namespace plait::kit
