#pragma once

#include <nanobind/nanobind.h>

#include <string>

namespace plait::python {

/// These raise a `plait.Error` that is also a `ValueError`, or a `TypeError`. They need the GIL.
[[noreturn]] void refuse_value(const std::string& message);
[[noreturn]] void refuse_type(const std::string& message);

/// Python's `str`, with escapes for what is not valid Unicode.
std::string text_of(nanobind::handle value);
/// As in `an int`.
std::string kind_of(nanobind::handle value);
/// Python's `repr`, for messages; or `kind_of`, if that would not fit in a sentence.
std::string quoted(nanobind::handle value);

/// Makes every `plait::Error` that leaves a function of the module a `plait.Error`. An exception
/// that is already set, such as Ctrl-C's, is its cause and is raised instead.
void translate_errors();

}  // namespace plait::python
