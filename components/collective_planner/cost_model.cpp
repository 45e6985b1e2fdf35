#include "components/collective_planner/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "components/collective_planner/trace.hpp"
#include "interfaces/collective/analysis/simulator.hpp"

namespace plait {
namespace {

constexpr double frame_us = 0.02;
/// What reducing costs beyond copying.
constexpr double reduce_gbs = 64;

/// Notes the effort of each step.
class CountingStage final : public Stage {
 public:
  CountingStage(const GroupSeat& seat, double block_share, int ways)
      : seat_(seat), block_share_(block_share), ways_(ways), steps_with_(seat.size, SIZE_MAX) {}

  [[nodiscard]] int size() const override { return seat_.size; }
  [[nodiscard]] int me() const override { return seat_.me; }
  [[nodiscard]] int root() const override { return seat_.root; }
  [[nodiscard]] int socket_of(int member) const override { return seat_.socket_of(member); }

  void send(int to, Share share) override {
    step_.sent += note(to, share);
    if (socket_of(to) != socket_of(me())) crossing += part(share);
  }
  void receive(int from, Share share) override { step_.received += note(from, share); }
  void contribute(int to, Share share) override { send(to, share); }
  void accumulate(int from, Share share) override {
    receive(from, share);
    step_.reduced += part(share);
  }
  void copy_in(Share share) override { step_.reduced += part(share); }

  void next_step() override {
    step_.steps = 1;
    steps.push_back(std::exchange(step_, {}));
  }

  std::vector<Effort> steps;
  double crossing = 0;

 private:
  [[nodiscard]] double part(Share share) const {
    return share.way == Share::all_ways ? block_share_ : block_share_ / ways_;
  }

  double note(int peer, Share share) {
    if (std::exchange(steps_with_[seat_.wrap(peer)], steps.size()) != steps.size())
      ++step_.messages;
    return part(share);
  }

  GroupSeat seat_;
  double block_share_;
  int ways_;
  Effort step_;
  std::vector<std::size_t> steps_with_;  // The latest step with each peer.
};

template <class Combine>
void merge(Effort& into, const Effort& other, Combine combine) {
  for (const auto field :
       {&Effort::steps, &Effort::messages, &Effort::sent, &Effort::received, &Effort::reduced}) {
    into.*field = combine(into.*field, other.*field);
  }
}

}  // namespace

CostModel::CostModel(const Topology& topology)
    : topology_(topology),
      sockets_(sockets_in_largest_server(topology)),
      loads_(relay_loads(topology)) {}

const Effort& CostModel::effort_of(const Phase& phase, int members, std::span<const int> sockets) {
  const auto [entry, is_new] =
      efforts_.try_emplace({phase.algorithm, phase.collective, members, sockets.empty()});
  if (!is_new) return entry->second;
  const bool whole = !has_rank_blocks(phase.collective) && !phase.algorithm->cuts_data();
  std::vector<Effort> busiest;
  // The root, its neighbour and the last member stand for all roles, unless sockets set them apart.
  std::vector<int> roles{0, 1, members - 1};
  if (!sockets.empty()) {
    roles.resize(members);
    std::iota(roles.begin(), roles.end(), 0);
  }
  for (const int me : roles) {
    CountingStage stage({members, me, 0, sockets}, whole ? 1.0 : 1.0 / members,
                        phase.algorithm->ways());
    perform(*phase.algorithm, phase.collective, stage);
    entry->second.crossing += stage.crossing;
    busiest.resize(std::max(busiest.size(), stage.steps.size()));
    for (std::size_t i = 0; i < stage.steps.size(); ++i) {
      merge(busiest[i], stage.steps[i], [](double a, double b) { return std::max(a, b); });
    }
  }
  for (const Effort& step : busiest) merge(entry->second, step, std::plus());
  return entry->second;
}

/// Of the data, what the busiest rank has on the level.
double CostModel::share_on(int level, const Recipe& recipe, const Extents& extents) const {
  if (recipe.relays())
    return static_cast<double>(std::max(loads_[level], loads_[level + 1])) / topology_.size();
  double share = 1;
  for (int lower = 0; lower < level; ++lower) share /= extents.fewest[lower];
  return share;
}

/// A flat all-to-all must be compared fairly with a relayed one, so each peer counts on its own
/// level. The levels work at the same time.
void CostModel::price_direct_exchange(const Effort& effort, std::uint32_t slice_count,
                                      Curve& curve) const {
  const Extents extents(topology_);
  const double ranks = topology_.size();
  const double in_server = extents.fewest[0];
  const double in_pod = extents.most[2] == 1 ? ranks : in_server * extents.fewest[1];
  const std::array<double, level_count> peers{in_server - 1, in_pod - in_server, ranks - in_pod};
  curve.us_per_round = (effort.steps * topology_.costs[extents.levels().back()].latency_us) +
                       ((effort.sent + effort.received) * slice_count * frame_us);
  for (std::size_t level = 0; level < level_count; ++level) {
    const LevelCost& cost = topology_.costs[level];
    const double part = peers[level] / (ranks - 1);
    curve.us_per_round += part * effort.messages * cost.message_us;
    curve.us_per_byte = std::max(curve.us_per_byte, part * effort.sent / cost.bandwidth_gbs / 1e3);
  }
}

CostModel::Curve CostModel::curve_of(const Recipe& recipe, const Topology& topology,
                                     const Extents& extents, std::size_t segment_bytes,
                                     std::uint32_t slice_count) {
  Curve curve{.bytes_per_round = static_cast<double>(segment_bytes) * slice_count};
  std::array<double, level_count> us_per_byte{};
  for (const Phase& phase : recipe.phases()) {
    const bool has_sockets = phase.level == 0 && !recipe.flat;
    const Effort& effort = effort_of(phase, extents.most[phase.level],
                                     has_sockets ? sockets_ : std::span<const int>());
    if (recipe.flat && recipe.collective == Collective::all_to_all) {
      price_direct_exchange(effort, slice_count, curve);
      return curve;
    }
    const LevelCost& cost = topology.costs[phase.level];
    const double share = share_on(phase.level, recipe, extents);
    const double frames = (effort.sent + effort.received) * share * slice_count;
    curve.us_per_round += (effort.steps * cost.latency_us) + (effort.messages * cost.message_us) +
                          (frames * frame_us);
    us_per_byte[phase.level] += share *
                                (std::max(effort.sent, effort.received) / cost.bandwidth_gbs +
                                 effort.reduced / reduce_gbs) /
                                1e3;
    if (effort.crossing > 0)
      us_per_byte[0] += effort.crossing / topology.socket_bandwidth_gbs / 1e3;
    if (!recipe.relays()) continue;
    const double sent_frames = std::max(effort.messages, effort.sent * share * slice_count);
    if (topology.links[phase.level] == LinkKind::tcp) {
      curve.gathered.push_back(
          {effort.sent * share, effort.messages, sent_frames, cost.message_us});
    } else {
      curve.us_per_round += (sent_frames - effort.messages) * cost.message_us;
    }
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
  const double rounds = std::max(1.0, std::ceil(bytes / bytes_per_round));
  double round_us = us_per_round;
  for (const auto& [share, fewest_messages, frames, message_us] : gathered) {
    const double messages =
        std::clamp(share * bytes / rounds / gathered_bytes, fewest_messages, frames);
    round_us += (messages - fewest_messages) * message_us;
  }
  return (rounds * round_us) + (bytes * us_per_byte);
}

}  // namespace plait
