#pragma once

#include <map>
#include <string>
#include <variant>

#include "plait/shape.hpp"

namespace plait {

/// What an operator is told beside its tensors, by name. A flag is 0 or 1.
using Attribute = std::variant<Size, double, Sizes>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

}  // namespace plait
