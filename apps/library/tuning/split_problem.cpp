#include "apps/library/tuning/split_problem.hpp"

#include "interfaces/graph/split.hpp"

namespace plait {

void encode(std::span<const Gradient> gradients, const BucketTimes& times,
            schema::SplitProblem::Builder into) {
  auto list = into.initGradients(gradients.size());
  for (unsigned i = 0; i < list.size(); ++i) {
    list[i].setBytes(gradients[i].bytes);
    list[i].setTimeNs(gradients[i].time.count());
  }
  if (times.samples.empty()) {
    into.initLinear().setLatencyUs(times.latency_us);
    into.getLinear().setBandwidthGbs(times.bandwidth_gbs);
    return;
  }
  auto samples = into.initSamples(times.samples.size());
  for (unsigned i = 0; i < samples.size(); ++i) {
    samples[i].setBytes(times.samples[i].bytes);
    samples[i].setUs(times.samples[i].us);
  }
}

Split decode_split(capnp::List<std::int32_t>::Reader from, std::size_t gradients) {
  Split indices;
  for (const int index : from) indices.push_back(index);
  return split_by_indices(gradients, indices);
}

}  // namespace plait
