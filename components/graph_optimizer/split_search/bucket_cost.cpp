#include "components/graph_optimizer/split_search/bucket_cost.hpp"

namespace plait {

BucketCost BucketCost::linear(double latency_us, double bandwidth_gbs) {
  return BucketCost({{0, latency_us, 1e-3 / bandwidth_gbs}});
}

BucketCost BucketCost::through(std::vector<Sample> samples) {
  for (std::size_t index = samples.size() - 1; index > 0; --index) {
    samples[index - 1].us = std::min(samples[index - 1].us, samples[index].us);
  }
  std::vector<Line> lines{{0, samples.front().us, 0}};
  for (const Sample& sample : samples) {
    const auto bytes = static_cast<double>(sample.bytes);
    Line& before = lines.back();
    before.us_per_byte = (sample.us - before.us) / (bytes - before.from_bytes);
    lines.push_back({bytes, sample.us, sample.us / bytes});
  }
  return BucketCost(std::move(lines));
}

BucketCost BucketCost::slowed(double factor, double extra_us) const {
  BucketCost slower = *this;
  for (Line& line : slower.lines_) {
    line.us = (line.us * factor) + extra_us;
    line.us_per_byte *= factor;
  }
  return slower;
}

}  // namespace plait
