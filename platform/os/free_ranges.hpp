#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace plait {

/// The gaps of an address range. Taking and giving cost the logarithm of their number.
class FreeRanges {
 public:
  /// The start of the smallest gap that fits, and of the lowest such. Nothing if none does.
  std::optional<std::size_t> take(std::size_t bytes);

  /// Joins the range with its neighbours. With no memory for that note, the range is lost.
  void give(std::size_t offset, std::size_t bytes) noexcept;

  /// Forgets the gaps that begin below `offset`.
  void drop_below(std::size_t offset) noexcept;

 private:
  using Lengths = std::map<std::size_t, std::size_t>;

  Lengths::iterator erase(Lengths::iterator gap);

  Lengths lengths_;                                          // By offset.
  std::set<std::pair<std::size_t, std::size_t>> by_length_;  // Length and offset.
};

}  // namespace plait
