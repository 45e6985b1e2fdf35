#pragma once

#include <span>
#include <vector>

#include "interfaces/collective/analysis/contract.hpp"

namespace plait {

/// Which task made what is read. `JobGraph::none` stands for what the call began with.
struct Writers {
  /// For each source of each task: the sender of the frame, or the last writer of the memory.
  [[nodiscard]] std::span<const JobGraph::Id> of_sources(JobGraph::Id task) const {
    return {sources.data() + first_source[task], sources.data() + first_source[task + 1]};
  }

  std::vector<JobGraph::Id> sources;
  std::vector<std::uint32_t> first_source{0};
  /// By rank and slice, at the end.
  std::vector<std::vector<JobGraph::Id>> outputs;
};

/// Throws if a task touches memory that its rank lacks, reads what holds no value, mixes lengths,
/// or races with another. `order` is the `running_order`.
Writers check_accesses(const JobGraph& job, const Contract& contract,
                       std::span<const JobGraph::Id> order);

}  // namespace plait
