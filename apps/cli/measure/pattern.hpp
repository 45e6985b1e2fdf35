#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "apps/cli/measure/workload.hpp"

namespace plait {

/// The data of a benchmark: an endless sequence of elements for each rank, and one for their
/// reduction, which is computed here with no help from the kernels. Floats are small whole numbers,
/// so a reduction is exact in any order and in any precision, and bits can be compared.
///
/// The sequences repeat after a prime number of elements. That makes filling and checking as fast
/// as a copy, and still shows data that lands a block or a segment away from its place.
class Pattern {
 public:
  /// As a source: the reduction of all ranks' sequences.
  static constexpr int reduced = -1;

  explicit Pattern(const Workload& workload) : workload_(workload) {}

  /// Writes the sequence of `source` from index `first` on.
  void fill(std::span<std::byte> memory, int source, std::size_t first);
  /// Like `fill`, but with every element wrong.
  void spoil(std::span<std::byte> memory, int source, std::size_t first);
  /// The elements that differ from what `fill` writes.
  std::size_t count_wrong(std::span<const std::byte> memory, int source, std::size_t first);

  /// How many in-place calls may feed on each other's results before a float could overflow or turn
  /// subnormal.
  [[nodiscard]] std::size_t safe_repeats() const;

 private:
  /// Calls `visit(part of memory, its expected bytes)` until `memory` is covered.
  template <class Byte, class Visit>
  void for_each_period(std::span<Byte> memory, int source, std::size_t first, Visit visit);
  const std::vector<std::byte>& period_of(int source);

  Workload workload_;
  std::map<int, std::vector<std::byte>> periods_;
};

}  // namespace plait
