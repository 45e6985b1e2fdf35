#pragma once

// The text at the start of a .npy file, a Python dictionary such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }

#include <cstddef>
#include <string>
#include <string_view>

#include "apps/npy/npy.hpp"

namespace plait::npy {

struct Header {
  DataType type = DataType::fp32;
  Shape shape;
  bool fortran_order = false;
  /// The elements are not in this machine's byte order.
  bool swapped = false;
  bool holds_booleans = false;
};

/// These throw an `Error` for what `Array` or the format cannot hold.
Header parse_header(std::string_view text, Booleans booleans);
std::string format_header(DataType type, const Shape& shape);
std::size_t data_bytes(DataType type, const Shape& shape);

/// As Python prints a tuple: `()`, `(3,)`, `(3, 4)`.
std::string format_shape(const Shape& shape);

}  // namespace plait::npy
