#pragma once

#include <fmt/core.h>

#include <utility>

#include "interfaces/graph/shape.hpp"

namespace plait::ir {

template <class... Values>
void require(bool holds, fmt::format_string<Values...> cause, Values&&... values) {
  if (!holds) refuse(fmt::format(cause, std::forward<Values>(values)...));
}

}  // namespace plait::ir
