#include "apps/cli/tune/predicted_cost.hpp"

#include "apps/cli/plan/asking.hpp"

namespace plait {

BucketTimes predicted_cost(CommandActors& host, const std::vector<Topology::SuperPod>& layout) {
  constexpr std::uint64_t most_bytes = std::uint64_t{1} << 32U;
  const auto plans = ask_for_plans(host, {.topology = ask_for_topology(host, layout)});
  BucketTimes times;
  for (std::uint64_t bytes = 4; bytes <= most_bytes; bytes *= 2)
    times.samples.push_back({bytes, plans->predicted_us(bytes)});
  return times;
}

}  // namespace plait
