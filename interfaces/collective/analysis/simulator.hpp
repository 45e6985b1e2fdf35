#pragma once

#include <cstdint>

#include "interfaces/collective/analysis/job_graph.hpp"
#include "interfaces/collective/topology.hpp"

namespace plait {

/// A TCP link gathers a step's small frames into messages of about this size. On other links each
/// frame is a message.
inline constexpr double gathered_bytes = 16384;

struct SimulatedCall {
  /// Of all blocks together, which are equal.
  std::uint64_t bytes = 0;
  /// How fast a rank copies within its memory, or adds one more source to a reduction.
  double local_gbs = 40;
};

/// The microseconds from a common start until the last rank is done. Throws if the plans deadlock.
///
/// A rank runs one task at a time, and spends the level's `message_us` on each frame that it sends
/// or receives. On each level it has one way out and one way in, each of the level's bandwidth, and
/// frames queue for both. Links are taken to buffer all that they are given.
double simulate_us(const JobGraph& job, const Topology& topology, const SimulatedCall& call);

}  // namespace plait
