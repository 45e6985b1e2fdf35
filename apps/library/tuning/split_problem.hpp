#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "interfaces/schemas/graph_optimizer.capnp.h"
#include "plait/tuning.hpp"

namespace plait {

/// How long the all-reduce of a bucket takes: by the samples, or else along a straight line.
struct BucketTimes {
  struct Sample {
    std::uint64_t bytes;
    double us;
  };

  std::vector<Sample> samples;
  double latency_us = 0;
  double bandwidth_gbs = 0;
};

void encode(std::span<const Gradient> gradients, const BucketTimes& times,
            schema::SplitProblem::Builder into);

/// Refuses one that does not fit that many gradients.
Split decode_split(capnp::List<std::int32_t>::Reader from, std::size_t gradients);

}  // namespace plait
