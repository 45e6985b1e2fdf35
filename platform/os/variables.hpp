#pragma once

#include <optional>
#include <string>

namespace plait {

/// An environment variable without the white space around it; nothing if it is unset or blank.
std::optional<std::string> variable(const std::string& name);

/// The same as a number from `least` to `most`; anything else throws an error that names it.
std::optional<double> number_variable(const std::string& name, double least, double most);
std::optional<int> whole_variable(const std::string& name, int least, int most);

}  // namespace plait
