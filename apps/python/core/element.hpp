#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "plait/buffer.hpp"

namespace plait::python {

/// The dtype of a Python array, as Plait sees it: `width` values of `type`.
struct Element {
  enum class Kind : std::uint8_t { number, boolean, complex, opaque };

  Kind kind = Kind::number;
  DataType type = DataType::uint8;
  std::size_t width = 1;
  /// Names an opaque dtype, the same on every rank. Those travel as bytes, and can only be copied.
  std::string label = {};

  /// NumPy's name for it.
  [[nodiscard]] std::string name() const;
  /// What the ranks compare beside `type`.
  [[nodiscard]] ForeignType foreign() const {
    return kind == Kind::number ? ForeignType::none : foreign_type(name());
  }
  /// The operation on `type` that has the effect of the named one on these elements.
  [[nodiscard]] Op op(const std::string& op_name) const;

  bool operator==(const Element&) const = default;
};

/// `code` is NumPy's `dtype.kind`: one of "biufc", or anything else for an opaque element. A size
/// that Plait has no type for is opaque too.
Element element_of(char code, std::size_t bytes);

/// For a type of Plait's that NumPy lacks, by its name in `ml_dtypes` and torch.
std::optional<Element> element_named(std::string_view name, std::size_t bytes);

}  // namespace plait::python
