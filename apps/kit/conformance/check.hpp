#pragma once

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "plait/error.hpp"

namespace plait::kit {

/// One thing that every part of a kind must do. It belongs to no test framework.
struct Check {
  /// As in `algorithm tree`.
  std::string part;
  /// States the behaviour, in the form of a test's name.
  std::string name;
  /// Throws if it does not hold.
  std::function<void()> run;
  /// Why it is skipped, if this machine lacks a built-in device. `run` then does nothing.
  std::function<std::optional<std::string>()> obstacle = [] { return std::nullopt; };
};

using Checks = std::vector<Check>;

inline void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("expected " + what);
}

template <class Action>
void require_error(ErrorKind kind, const std::string& cause, Action action) {
  try {
    action();
  } catch (const Error& error) {
    require(error.kind() == kind, "another kind of error for " + cause + " than: " + error.what());
    return;
  }
  require(false, "an error for " + cause);
}

}  // namespace plait::kit
