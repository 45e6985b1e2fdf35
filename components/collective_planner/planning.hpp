#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "components/collective_planner/algorithm_setting.hpp"
#include "components/collective_planner/cost_model.hpp"
#include "components/collective_planner/script.hpp"
#include "interfaces/collective/analysis/checker.hpp"
#include "interfaces/collective/plan.hpp"

namespace plait {

/// All that the choice of a plan depends on, apart from the size. It is the same on every rank.
struct Problem {
  Topology topology;
  std::string algorithm_setting;
  std::size_t frame_bytes = 0;
  std::size_t scratch_bytes = 0;
  Collective collective = Collective::all_reduce;
  DataType type = DataType::fp32;
  Op op = Op::sum;
  /// Reductions give the same bits on every topology.
  bool strict = false;
};

struct Candidate {
  Recipe recipe;
  std::uint32_t slice_count = 0;
  std::size_t segment_bytes = 0;
  CostModel::Curve time;
};

/// The ways to solve one problem.
class Planning {
 public:
  struct Choice {
    const Candidate* candidate;
    /// Every size in this range leads to the same candidate.
    std::uint64_t least_bytes;
    std::uint64_t most_bytes;
  };

  /// The algorithms must outlive this.
  Planning(const Problem& problem, const Algorithms& algorithms);
  Planning(const Planning&) = delete;
  Planning& operator=(const Planning&) = delete;

  /// All that the setting and the promises about bits allow; never empty.
  [[nodiscard]] const std::vector<Candidate>& candidates() const { return candidates_; }

  /// The one predicted to be fastest. `bytes` is the size of all blocks together.
  [[nodiscard]] Choice choose(std::uint64_t bytes) const;

  /// What the plans do: an `even_form`, and not `barrier`.
  [[nodiscard]] Collective collective() const { return collective_; }
  /// Whether all candidates are bound to reduce in one pass, in rank order.
  [[nodiscard]] bool needs_rank_order() const { return needs_rank_order_; }

  [[nodiscard]] Script script(const Candidate& candidate, int rank, int root) const;
  [[nodiscard]] Plan plan(const Candidate& candidate, int rank, int root, bool in_place) const;
  /// The same, for a caller that already has the rank's `script`.
  [[nodiscard]] Plan plan(const Candidate& candidate, const Script& actions, int rank, int root,
                          bool in_place) const;

  /// The plans of all ranks.
  [[nodiscard]] JobGraph job(const Candidate& candidate, int root, bool in_place) const;
  /// What the checker must prove of them.
  [[nodiscard]] Claim claim(const Candidate& candidate, int root) const;
  /// Throws unless the checker proves them right.
  void check(const Candidate& candidate, const JobGraph& job, int root) const;

 private:
  [[nodiscard]] bool may_use(const Algorithm& algorithm, const std::string& wish,
                             bool on_top) const;
  [[nodiscard]] bool gives_rank_order(const Algorithm* algorithm) const;
  void add_all_to_all_candidates(const Wishes& wishes, const std::vector<int>& levels);
  void add_candidates(bool flat, const std::array<std::string, level_count>& wishes);
  [[nodiscard]] std::vector<const Algorithm*> options_for(const std::string& wish, bool at_bottom,
                                                          bool on_top, bool has_sockets) const;
  [[nodiscard]] std::uint64_t most_slots(const Recipe& recipe, std::uint32_t slices) const;
  [[nodiscard]] std::size_t segment_bytes_for(std::uint64_t slots, int network_peers) const;
  [[nodiscard]] const Candidate* fastest_in_class(int size_class) const;

  Problem problem_;
  Topology flat_topology_;
  const Algorithms& algorithms_;
  Collective collective_;
  bool needs_rank_order_;
  bool prefers_rank_order_;
  CostModel model_{problem_.topology};
  std::vector<Candidate> candidates_;
};

}  // namespace plait
