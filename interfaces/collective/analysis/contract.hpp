#pragma once

#include <cstdint>
#include <string>

#include "interfaces/collective/analysis/job_graph.hpp"

namespace plait {

/// A slice of one rank's input.
struct Origin {
  int rank;
  std::uint32_t slice;

  friend bool operator==(const Origin&, const Origin&) = default;
};

/// What a collective means: which slices each rank has, and what it must get. It is written apart
/// from the planner, so that the two do not share a mistake.
class Contract {
 public:
  static constexpr int every_rank = -1;

  Contract(const JobGraph& job, int root);

  [[nodiscard]] std::uint32_t slice_count() const { return slice_count_; }
  [[nodiscard]] bool has_input(int rank, std::uint32_t slice) const;
  [[nodiscard]] bool has_output(int rank, std::uint32_t slice) const;
  /// What belongs in an output slice; from `every_rank` if it is a reduction.
  [[nodiscard]] Origin wanted_in(int rank, std::uint32_t slice) const;
  /// Equal for two slices, of any ranks, only if they have the same length in every call.
  [[nodiscard]] std::uint64_t length_of(int rank, Operand slice) const;

 private:
  [[nodiscard]] int owner_of(std::uint32_t slice) const { return static_cast<int>(slice / parts_); }

  Collective collective_;
  bool has_equal_blocks_;  // In an all-to-all.
  int root_;
  std::uint32_t parts_;
  std::uint32_t slice_count_;
};

/// As in `output slice 3`.
std::string describe(Operand operand);

}  // namespace plait
