#include "components/graph_optimizer/split_search/split_requests.hpp"

#include <cmath>

#include "components/graph_optimizer/split_search/candidates.hpp"
#include "components/graph_optimizer/split_search/search.hpp"
#include "interfaces/graph/split.hpp"
#include "interfaces/schemas/graph_optimizer.capnp.h"
#include "platform/formats/gradient_profile.hpp"

namespace plait {
namespace {

void require_of_problem(bool holds, const char* need) {
  if (!holds) throw Error(ErrorKind::invalid_argument, std::string("a split needs ") + need);
}

bool is_duration(double us) { return std::isfinite(us) && us >= 0; }

std::vector<Gradient> gradients_in(schema::SplitProblem::Reader problem) {
  std::vector<Gradient> gradients;
  for (const auto gradient : problem.getGradients()) {
    gradients.push_back(
        {.bytes = gradient.getBytes(), .time = std::chrono::nanoseconds(gradient.getTimeNs())});
  }
  check_gradients(gradients);
  return gradients;
}

BucketCost cost_in(schema::SplitProblem::Reader problem) {
  if (problem.isLinear()) {
    const auto line = problem.getLinear();
    require_of_problem(is_duration(line.getLatencyUs()) && line.getBandwidthGbs() > 0,
                       "a latency of 0 or more, and a positive bandwidth");
    return BucketCost::linear(line.getLatencyUs(), line.getBandwidthGbs());
  }
  std::vector<BucketCost::Sample> samples;
  for (const auto sample : problem.getSamples()) {
    require_of_problem(sample.getBytes() > (samples.empty() ? 0 : samples.back().bytes) &&
                           is_duration(sample.getUs()),
                       "samples of rising, positive size, and times of 0 or more");
    samples.push_back({sample.getBytes(), sample.getUs()});
  }
  require_of_problem(!samples.empty(), "at least one sample of a bucket's cost");
  return BucketCost::through(std::move(samples));
}

void find_best_split(schema::FindBestSplit::Reader request, const Responder& responder) {
  const Split split = best_split(gradients_in(request.getProblem()), cost_in(request.getProblem()));
  responder.reply<schema::FindBestSplit::Reply>(
      [&](auto reply) { reply.setSplit(kj::arrayPtr(split.data(), split.size())); });
}

void propose_splits(schema::ProposeSplits::Reader request, const Responder& responder) {
  const std::vector<Split> splits =
      candidate_splits(gradients_in(request.getProblem()), cost_in(request.getProblem()));
  responder.reply<schema::ProposeSplits::Reply>([&](auto reply) {
    auto list = reply.initSplits(splits.size());
    for (unsigned i = 0; i < splits.size(); ++i) {
      auto indices = list.init(i, splits[i].size());
      for (unsigned j = 0; j < indices.size(); ++j) indices.set(j, splits[i][j]);
    }
  });
}

void schedule_split(schema::ScheduleSplit::Reader request, const Responder& responder) {
  const std::vector<Gradient> gradients = gradients_in(request.getProblem());
  Split indices;
  for (const int index : request.getSplit()) indices.push_back(index);
  const std::vector<ScheduledBucket> schedule = schedule_of(
      gradients, split_by_indices(gradients.size(), indices), cost_in(request.getProblem()));
  responder.reply<schema::ScheduleSplit::Reply>([&](auto reply) {
    auto buckets = reply.initBuckets(schedule.size());
    for (unsigned i = 0; const ScheduledBucket& bucket : schedule) {
      auto into = buckets[i++];
      into.setFirst(bucket.first);
      into.setLast(bucket.last);
      into.setBytes(bucket.bytes);
      into.setReadyUs(bucket.ready_us);
      into.setStartUs(bucket.start_us);
      into.setEndUs(bucket.end_us);
    }
  });
}

}  // namespace

void answer_split_requests(Context& context) {
  context.answer<schema::FindBestSplit>(&find_best_split);
  context.answer<schema::ProposeSplits>(&propose_splits);
  context.answer<schema::ScheduleSplit>(&schedule_split);
}

}  // namespace plait
