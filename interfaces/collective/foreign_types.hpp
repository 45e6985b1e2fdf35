#pragma once

// The names behind the numbers that `ForeignType` holds.

#include <cstddef>
#include <string>
#include <string_view>

#include "plait/buffer.hpp"

namespace plait {

/// A `ForeignType` has at most this many.
inline constexpr unsigned foreign_type_bits = 20;

constexpr bool agree(ForeignType one, ForeignType other) {
  return one == other || one == ForeignType::unknown || other == ForeignType::unknown;
}

/// Whether there is something to say about it.
constexpr bool has_name(ForeignType foreign) { return foreign > ForeignType::unknown; }

/// It always has a name.
ForeignType foreign_type_of(std::string_view name);

/// Of one that has a name. A digest has lost its name, and is given as in `type 3fa21`.
std::string name_of(ForeignType foreign);

/// As in `fp32`, or `fp32 holding complex64`.
std::string describe_type(DataType type, ForeignType foreign);

}  // namespace plait
