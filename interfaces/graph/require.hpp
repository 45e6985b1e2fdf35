#pragma once

#include <fmt/format.h>

#include <utility>

#include "interfaces/graph/shape.hpp"

template <>
struct fmt::formatter<plait::Size> : fmt::formatter<std::string> {
  template <class Context>
  auto format(const plait::Size& size, Context& context) const {
    return formatter<std::string>::format(size.text(), context);
  }
};

namespace plait::ir {

template <class... Values>
void require(bool holds, fmt::format_string<Values...> cause, Values&&... values) {
  if (!holds) refuse(fmt::format(cause, std::forward<Values>(values)...));
}

}  // namespace plait::ir
