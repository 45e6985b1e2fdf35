#pragma once

#include <cstddef>
#include <span>

#include "plait/buffer.hpp"

namespace plait {

/// How a lossy algorithm's frames travel. A frame is whole elements of a type that it `takes`, and
/// never empty; no pointer is aligned. Several threads may use it at once.
///
/// Encoding what was decoded must lose nothing more, or else the ranks' results differ.
class Codec {
 public:
  virtual ~Codec() = default;

  /// Other types travel as they are.
  [[nodiscard]] virtual bool takes(DataType type) const = 0;

  /// These return how many bytes of `room` they have written. Encoding has as much room as `plain`
  /// takes.
  virtual std::size_t encode(DataType type, std::span<const std::byte> plain,
                             std::span<std::byte> room) const = 0;
  virtual std::size_t decode(DataType type, std::span<const std::byte> encoded,
                             std::span<std::byte> room) const = 0;
};

}  // namespace plait
