#pragma once

// Arrays of the host that are not in C order take part in a call through a packed copy.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "apps/python/core/array.hpp"

namespace plait::python {

using PackedCopy = std::unique_ptr<std::byte[]>;

/// Room for so many bytes, or for the array's elements, with nothing in it yet.
PackedCopy room_for(std::size_t bytes);
PackedCopy room_for(const Array& array);

/// True for every array in which two indices name the same memory. False for all that come from an
/// ordinary one by slicing or transposing.
bool may_overlap_itself(const Array& array);

/// Copies between an array and its packed form, a few MiB at a time, as a step for a stream. It
/// keeps only their addresses.
class Packing {
 public:
  static Packing pack(const Array& from, std::byte* to);
  /// Also turns each byte but 0 into 1.
  static Packing pack_truths(const Array& from, std::byte* to);
  /// The first `count` elements in C order.
  static Packing unpack(std::byte* from, std::size_t count, const Array& to);

  /// Returns whether all is copied.
  bool operator()();
  void run_to_end() {
    while (!(*this)()) {
    }
  }

 private:
  enum class Way : std::uint8_t { pack, pack_truths, unpack };

  struct Axis {
    std::int64_t extent;
    std::int64_t stride;
  };

  Packing(Way way, const Array& array, std::byte* packed, std::size_t count);
  /// Copies some elements from `done_` on, and returns how many.
  std::int64_t copy_some(std::int64_t most);

  Way way_;
  std::byte* array_;
  std::byte* packed_;
  std::int64_t element_bytes_;
  std::int64_t count_;
  std::int64_t done_ = 0;
  /// At least two, the fastest first. Those that continue each other are one.
  std::vector<Axis> axes_;
};

}  // namespace plait::python
