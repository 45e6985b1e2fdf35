#include "components/collective_planner/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace plait {
namespace {

constexpr double frame_us = 0.02;
/// What reducing costs beyond copying.
constexpr double reduce_gbs = 64;

/// Notes the effort of each step.
class CountingStage final : public Stage {
 public:
  CountingStage(int size, int me, double block_share, int ways)
      : size_(size), me_(me), block_share_(block_share), ways_(ways) {}

  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] int me() const override { return me_; }
  [[nodiscard]] int root() const override { return 0; }

  void send(int to, Share share) override { step_.sent += note(to, share); }
  void receive(int from, Share share) override { step_.received += note(from, share); }
  void contribute(int to, Share share) override { send(to, share); }
  void accumulate(int from, Share share) override {
    receive(from, share);
    step_.reduced += part(share);
  }
  void copy_in(Share share) override { step_.reduced += part(share); }

  void next_step() override {
    std::ranges::sort(peers_);
    step_.messages = static_cast<double>(std::ranges::unique(peers_).begin() - peers_.begin());
    step_.steps = 1;
    steps.push_back(std::exchange(step_, {}));
    peers_.clear();
  }

  std::vector<Effort> steps;

 private:
  [[nodiscard]] double part(Share share) const {
    return share.way == Share::all_ways ? block_share_ : block_share_ / ways_;
  }

  double note(int peer, Share share) {
    peers_.push_back((peer % size_ + size_) % size_);
    return part(share);
  }

  int size_;
  int me_;
  double block_share_;
  int ways_;
  Effort step_;
  std::vector<int> peers_;
};

template <class Combine>
void merge(Effort& into, const Effort& other, Combine combine) {
  for (const auto field :
       {&Effort::steps, &Effort::messages, &Effort::sent, &Effort::received, &Effort::reduced}) {
    into.*field = combine(into.*field, other.*field);
  }
}

}  // namespace

const Effort& CostModel::effort_of(const Phase& phase, int members) {
  const auto [entry, is_new] = efforts_.try_emplace({phase.algorithm, phase.collective, members});
  if (!is_new) return entry->second;
  const bool whole = !has_rank_blocks(phase.collective) && !phase.algorithm->cuts_data();
  std::vector<Effort> busiest;
  // The root, its neighbour and the last member stand for all roles.
  for (const int me : {0, 1, members - 1}) {
    CountingStage stage(members, me, whole ? 1.0 : 1.0 / members, phase.algorithm->ways());
    perform(*phase.algorithm, phase.collective, stage);
    busiest.resize(std::max(busiest.size(), stage.steps.size()));
    for (std::size_t i = 0; i < stage.steps.size(); ++i) {
      merge(busiest[i], stage.steps[i], [](double a, double b) { return std::max(a, b); });
    }
  }
  for (const Effort& step : busiest) merge(entry->second, step, std::plus());
  return entry->second;
}

CostModel::Curve CostModel::curve_of(const Recipe& recipe, const Topology& topology,
                                     const Extents& extents, std::size_t segment_bytes,
                                     std::uint32_t slice_count) {
  Curve curve{.bytes_per_round = static_cast<double>(segment_bytes) * slice_count};
  std::array<double, level_count> us_per_byte{};
  for (const Phase& phase : recipe.phases()) {
    const Effort& effort = effort_of(phase, extents.most[phase.level]);
    const LevelCost& cost = topology.costs[phase.level];
    double share = 1;  // Of the data, that the busiest rank has on this level.
    for (int lower = 0; lower < phase.level; ++lower) share /= extents.fewest[lower];
    const double frames = (effort.sent + effort.received) * share * slice_count;
    curve.us_per_round += (effort.steps * cost.latency_us) + (effort.messages * cost.message_us) +
                          (frames * frame_us);
    us_per_byte[phase.level] += share *
                                (std::max(effort.sent, effort.received) / cost.bandwidth_gbs +
                                 effort.reduced / reduce_gbs) /
                                1e3;
  }
  for (std::size_t level = 0; level < level_count; ++level) {
    const Algorithm* algorithm = recipe.algorithms[level];
    // Of a level and those that it overlaps, the faster is hidden but for one block.
    const double hidden =
        algorithm != nullptr && algorithm->overlaps_lower_levels()
            ? std::min(curve.us_per_byte, us_per_byte[level]) * (1 - 1.0 / extents.fewest[level])
            : 0;
    curve.us_per_byte += us_per_byte[level] - hidden;
  }
  return curve;
}

double CostModel::Curve::us_for(double bytes) const {
  return (std::max(1.0, std::ceil(bytes / bytes_per_round)) * us_per_round) + (bytes * us_per_byte);
}

}  // namespace plait
