#pragma once

#include <functional>
#include <span>

#include "apps/library/tuning/split_problem.hpp"
#include "plait/communicator.hpp"
#include "plait/tuning.hpp"

namespace plait {

/// A collective: the slowest rank's mean time for `action`, which all ranks repeat from one start.
double slowest_us(Communicator& communicator, int repeats, const std::function<void()>& action);

/// A collective: times all-reduces of the sizes that buckets of `gradients` may have, in the type
/// of the largest. Every rank gets the same cost. `before_size` hears of each size, untimed.
BucketTimes measured_cost(Communicator& communicator, std::span<const Gradient> gradients,
                          const std::function<void(std::uint64_t bytes)>& before_size = {});

}  // namespace plait
