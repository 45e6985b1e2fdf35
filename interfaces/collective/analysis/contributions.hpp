#pragma once

#include <span>

#include "interfaces/collective/analysis/accesses.hpp"
#include "interfaces/collective/analysis/checker.hpp"

namespace plait {

/// Throws unless each output ends with exactly the contributions that the contract wants, once
/// each, and `completes` marks its last reduction and nothing else on its way.
void check_contributions(const JobGraph& job, const Contract& contract,
                         std::span<const JobGraph::Id> order, const Writers& writers,
                         const Claim& claim);

}  // namespace plait
