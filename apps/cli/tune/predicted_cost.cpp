#include "apps/cli/tune/predicted_cost.hpp"

#include "components/collective_planner/planning.hpp"
#include "components/topology_matcher/layout.hpp"
#include "components/transport_manager/budget.hpp"
#include "interfaces/collective/limits.hpp"

namespace plait {

BucketCost predicted_cost(std::vector<Topology::SuperPod> super_pods) {
  constexpr std::size_t buffer_bytes = std::size_t{default_buffer_mib} << 20U;
  constexpr std::uint64_t most_bytes = std::uint64_t{1} << 32U;
  Topology topology{.super_pods = std::move(super_pods)};
  std::ranges::transform(topology.links, topology.costs.begin(), default_cost);
  const Budget budget = divide_budget(topology, buffer_bytes);
  const Algorithms algorithms = builtin_algorithms();
  const Planning planning({.topology = topology,
                           .algorithm_setting = "",
                           .frame_bytes = budget.shape(Lane::collective).frame_bytes,
                           .scratch_bytes = budget.scratch_bytes},
                          algorithms);
  std::vector<BucketCost::Sample> samples;
  for (std::uint64_t bytes = 4; bytes <= most_bytes; bytes *= 2) {
    const CostModel::Curve& time = planning.choose(bytes).candidate->time;
    samples.push_back({bytes, time.us_for(static_cast<double>(bytes))});
  }
  return BucketCost::through(std::move(samples));
}

}  // namespace plait
