#include "interfaces/collective/analysis/checker.hpp"

#include "interfaces/collective/analysis/accesses.hpp"
#include "interfaces/collective/analysis/contributions.hpp"
#include "interfaces/collective/analysis/deadlock.hpp"

namespace plait {

void check_plans(const JobGraph& job, const Claim& claim) {
  const Contract contract(job, claim.root);
  const std::vector<JobGraph::Id> order = running_order(job);
  const Writers writers = check_accesses(job, contract, order);
  check_contributions(job, contract, order, writers, claim);
}

}  // namespace plait
