#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "interfaces/collective/analysis/script.hpp"

namespace plait {

/// The lengths of a call's slices, as the executor cuts them when all blocks are equal.
class SliceLengths {
 public:
  /// `parts` is that of the plan.
  SliceLengths(std::uint64_t block_bytes, std::uint32_t parts);

  [[nodiscard]] std::uint64_t longest() const { return of(0); }
  [[nodiscard]] std::uint64_t of(std::uint32_t slice) const;

 private:
  std::uint64_t block_bytes_;
  std::uint32_t parts_;
  std::uint64_t part_bytes_;
};

/// What a rank sends, or receives, in one step.
struct Traffic {
  std::vector<int> peers;  ///< Ascending.
  std::uint64_t bytes = 0;
};

struct StepOutline {
  int level = 0;
  Traffic sent;
  Traffic received;
  bool reduces = false;
};

/// A script in brief, step by step.
std::vector<StepOutline> outline(const Script& script, const SliceLengths& lengths);

}  // namespace plait
