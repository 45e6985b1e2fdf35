#pragma once

// Collectives after which all ranks go on alike, or all throw the same error and keep their group.

#include <functional>
#include <span>
#include <vector>

#include "plait/communicator.hpp"
#include "plait/tuning.hpp"

namespace plait {

/// Throws a mismatch unless all ranks have the same types and sizes.
void check_same_model(Communicator& communicator, std::span<const Gradient> gradients);

/// Only rank 0 runs `decide`. All get its splits, or its error.
std::vector<Split> decided_by_rank_0(Communicator& communicator,
                                     const std::function<std::vector<Split>()>& decide);

/// The gradients as the group has them: each is ready when it is on the slowest rank. Refuses them
/// if `check_gradients` does on any rank.
std::vector<Gradient> slowest_gradients(Communicator& communicator,
                                        std::span<const Gradient> gradients);

}  // namespace plait
