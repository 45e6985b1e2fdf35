#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "apps/kit/conformance/conformance.hpp"
#include "apps/kit/conformance/suites.hpp"
#include "apps/kit/expectations.hpp"
#include "plait/actor.hpp"
#include "platform/os/variables.hpp"

namespace plait::kit {

inline RuntimeOptions with(std::function<void(Registry&)> change) {
  return {.extensions = {extension(std::move(change))}};
}

/// The path of a plugin of apps/examples/extending.
inline std::string example(const std::string& name) {
  return variable("PLAIT_EXAMPLES").value() + "/lib" + name + ".so";
}

/// Moves the component to another name, and puts an actor in front of it that counts.
inline void spy_on(Registry& parts, std::string_view component, std::atomic<int>& requests) {
  const auto spy = [&requests](Context& context) {
    context.answer_the_rest([&](const Payload& request, const Responder& responder) {
      ++requests;
      context.forward("original", request, responder);
    });
    return std::make_unique<Actor>();
  };
  parts.add("original", parts.replace(component, spy));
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
