#pragma once

// How a command fails: one line on standard error, and one of these exit codes.

#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <string_view>

#include "plait/error.hpp"

namespace plait {

inline constexpr int exit_failed = 1;
inline constexpr int exit_bad_argument = 2;

/// Ends the command with `exit_bad_argument`.
[[noreturn]] inline void refuse(const std::string& cause) {
  throw Error(ErrorKind::invalid_argument, cause);
}

/// One write, so that the lines of several ranks do not mix.
inline void print_failure(std::string_view message) {
  std::fputs(fmt::format("plait: {}\n", message).c_str(), stderr);
}

/// The command goes on.
inline void print_note(std::string_view message) {
  print_failure(fmt::format("note: {}", message));
}

}  // namespace plait
