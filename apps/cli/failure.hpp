#pragma once

// How a command fails: one line on standard error, and one of these exit codes.

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

namespace plait {

inline constexpr int exit_failed = 1;
inline constexpr int exit_bad_argument = 2;

/// One write, so that the lines of several ranks do not mix.
inline void print_failure(std::string_view message) {
  std::fputs(fmt::format("plait: {}\n", message).c_str(), stderr);
}

}  // namespace plait
