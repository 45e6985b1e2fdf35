#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "plait/communicator.hpp"

namespace plait::python {

// Each of these reads a Python value, and calls it `role` if it refuses it.

/// Seconds or a `timedelta`, rounded up. `math.inf` is for ever, and `None` is nothing.
std::optional<std::chrono::milliseconds> time_of(nanobind::handle value, const char* role);
/// An integer that is not negative.
std::size_t count_of(nanobind::handle value, const char* role);
/// A `str` or a path.
std::string path_of(nanobind::handle value, const char* role);

CommunicatorOptions options_of(const nanobind::kwargs& keywords);

}  // namespace plait::python
