#pragma once

#include <cstddef>
#include <map>
#include <tuple>
#include <vector>

#include "components/collective_planner/recipe.hpp"

namespace plait {

/// What one phase asks of its busiest member, summed over its steps.
struct Effort {
  double steps = 0;
  double messages = 0;  ///< One for each peer of a step.
  /// These are in units of the group's whole data.
  double sent = 0;
  double received = 0;
  double reduced = 0;
};

/// Predicts a recipe's time from each level's latency and bandwidth. It learns what an algorithm
/// does by running it, so an algorithm needs no formula of its own.
class CostModel {
 public:
  /// A recipe's time as a function of the size.
  struct Curve {
    double us_per_round = 0;
    double us_per_byte = 0;
    double bytes_per_round = 1;

    [[nodiscard]] double us_for(double bytes) const;
  };

  /// For a flat recipe, `topology` is the flattened one.
  Curve curve_of(const Recipe& recipe, const Topology& topology, const Extents& extents,
                 std::size_t segment_bytes, std::uint32_t slice_count);

 private:
  const Effort& effort_of(const Phase& phase, int members);

  std::map<std::tuple<const Algorithm*, Collective, int>, Effort> efforts_;
};

}  // namespace plait
