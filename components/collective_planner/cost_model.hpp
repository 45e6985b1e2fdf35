#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "components/collective_planner/recipe.hpp"
#include "components/collective_planner/relay.hpp"

namespace plait {

/// What one phase asks of its busiest member, summed over its steps.
struct Effort {
  double steps = 0;
  double messages = 0;  ///< One for each peer of a step.
  /// These are in units of the group's whole data.
  double sent = 0;
  double received = 0;
  double reduced = 0;
  /// What all members together send to other sockets.
  double crossing = 0;
};

/// Predicts a recipe's time from each level's latency and bandwidth. It learns what an algorithm
/// does by running it, so an algorithm needs no formula of its own.
class CostModel {
 public:
  /// A recipe's time as a function of the size.
  struct Curve {
    /// Frames that share messages while they are small, and need more messages as they grow.
    struct Gathered {
      double share;  ///< Of the data.
      double fewest_messages;
      double frames;
      double message_us;
    };

    double us_per_round = 0;
    double us_per_byte = 0;
    double bytes_per_round = 1;
    std::vector<Gathered> gathered = {};

    [[nodiscard]] double us_for(double bytes) const;
  };

  /// The topology must outlive this.
  explicit CostModel(const Topology& topology);

  /// Whether it takes the servers to have several sockets.
  [[nodiscard]] bool sees_sockets() const { return !sockets_.empty(); }
  [[nodiscard]] const RelayLoads& loads() const { return loads_; }

  /// For a flat recipe, `topology` is the flattened one.
  Curve curve_of(const Recipe& recipe, const Topology& topology, const Extents& extents,
                 std::size_t segment_bytes, std::uint32_t slice_count);

 private:
  const Effort& effort_of(const Phase& phase, int members, std::span<const int> sockets);
  [[nodiscard]] double share_on(int level, const Recipe& recipe, const Extents& extents) const;
  void price_direct_exchange(const Effort& effort, std::uint32_t slice_count, Curve& curve) const;

  const Topology& topology_;
  std::vector<int> sockets_;
  RelayLoads loads_;
  std::map<std::tuple<const Algorithm*, Collective, int, bool>, Effort> efforts_;
};

}  // namespace plait
