#include "interfaces/collective/analysis/simulator.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <queue>
#include <utility>

#include "interfaces/collective/analysis/deadlock.hpp"
#include "interfaces/collective/analysis/outline.hpp"

namespace plait {
namespace {

using Id = JobGraph::Id;
using Reason = JobGraph::Wait::Reason;

/// By then rounds have settled to a steady pace, at which those up to the last are counted.
constexpr std::uint64_t settling_rounds = 3;

class Simulator {
 public:
  Simulator(const JobGraph& job, const Topology& topology, const SimulatedCall& call)
      : job_(job),
        costs_(topology.costs),
        links_(topology.links),
        socket_gbs_(topology.socket_bandwidth_gbs),
        local_gbs_(call.local_gbs),
        lengths_(call.bytes / job.blocks(), job.header(0).parts),
        segment_bytes_(job.header(0).segment_bytes),
        ranks_(job.ranks()) {
    for (const Topology::SuperPod& pod : topology.super_pods) {
      for (const Topology::Server& server : pod) {
        for (const int rank : server)
          ranks_.at(rank) = {.pod = &pod, .server = &server, .socket = topology.socket_of(rank)};
      }
    }
    list_successors();
    find_gathered_frames();
  }

  double run() {
    const std::uint64_t last_round =
        (std::max<std::uint64_t>(lengths_.longest(), 1) - 1) / segment_bytes_;
    double pace_us = 0;
    for (std::uint64_t round = 0; round < std::min(last_round, settling_rounds); ++round) {
      const double start_us = end_us();
      run_round(round * segment_bytes_);
      pace_us = end_us() - start_us;
    }
    run_round(last_round * segment_bytes_);
    return end_us() +
           (pace_us * static_cast<double>(last_round - std::min(last_round, settling_rounds)));
  }

 private:
  struct Rank {
    const Topology::SuperPod* pod = nullptr;
    const Topology::Server* server = nullptr;
    int socket = 0;
    // When each is next free.
    double processor_us = 0;
    std::array<double, level_count> way_out_us{};
    std::array<double, level_count> way_in_us{};
  };
  using Event = std::pair<double, Id>;  // A task becomes ready.

  /// Within a rank. Those on other ranks are the partners of a task's destinations.
  void list_successors() {
    const auto for_each_pair = [&](auto note) {
      for (Id task = 0; task < job_.size(); ++task) {
        for (const JobGraph::Wait& wait : job_.waits(task)) {
          if (wait.reason == Reason::order) note(wait.task, task);
        }
      }
    };
    first_successors_.resize(job_.size() + 1);
    for_each_pair([&](Id earlier, Id /*later*/) { ++first_successors_[earlier]; });
    std::partial_sum(first_successors_.begin(), first_successors_.end(), first_successors_.begin());
    successors_.resize(first_successors_.back());
    for_each_pair([&](Id earlier, Id later) { successors_[--first_successors_[earlier]] = later; });
  }

  void find_gathered_frames() {
    is_gathered_.resize(job_.size());
    // For each peer and direction, the latest task.
    std::vector<std::array<Id, 2>> latest(job_.ranks(), {JobGraph::none, JobGraph::none});
    for (Id task = 0; task < job_.size(); ++task) {
      const JobGraph::Node& node = job_.node(task);
      const std::array directions{job_.sources(task), job_.destinations(task)};
      bool all_follow = true;
      for (std::size_t direction = 0; direction < directions.size(); ++direction) {
        for (const JobGraph::Port& port : directions[direction]) {
          if (!port.operand.is_link()) continue;
          const Id before = std::exchange(latest[port.operand.index][direction], task);
          all_follow = all_follow && links_[level_to(ranks_[node.rank], port)] == LinkKind::tcp &&
                       before != JobGraph::none && job_.node(before).rank == node.rank &&
                       job_.node(before).step == node.step;
        }
      }
      is_gathered_[task] = all_follow;
    }
  }

  [[nodiscard]] double end_us() const {
    return std::ranges::max(ranks_, {}, &Rank::processor_us).processor_us;
  }

  [[nodiscard]] std::size_t level_to(const Rank& rank, const JobGraph::Port& port) const {
    const Rank& peer = ranks_[port.operand.index];
    if (rank.pod != peer.pod) return 2;
    return rank.server == peer.server ? 0 : 1;
  }

  void run_round(std::uint64_t offset) {
    ready_us_.resize(job_.size());
    waiting_for_.resize(job_.size());
    for (Id task = 0; task < job_.size(); ++task) {
      ready_us_[task] = ranks_[job_.node(task).rank].processor_us;
      waiting_for_[task] = std::ranges::count_if(job_.waits(task), [](const JobGraph::Wait& wait) {
        return wait.reason == Reason::order || wait.reason == Reason::frame;
      });
      if (waiting_for_[task] == 0) events_.emplace(ready_us_[task], task);
    }
    while (!events_.empty()) {
      const Id task = events_.top().second;
      events_.pop();
      run_task(task, offset);
    }
  }

  void run_task(Id task, std::uint64_t offset) {
    Rank& rank = ranks_[job_.node(task).rank];
    const std::uint64_t length = lengths_.of(job_.node(task).extent.index);
    const bool skipped = offset != 0 && offset >= length;
    const double bytes =
        skipped ? 0 : static_cast<double>(std::min(segment_bytes_, length - offset));
    double done_us = ready_us_[task];
    if (!skipped) {
      done_us = std::max(done_us, rank.processor_us) + own_us(task, rank, bytes);
      rank.processor_us = done_us;
    }
    for (const JobGraph::Port& port : job_.destinations(task)) {
      if (port.operand.is_link())
        release(port.partner, skipped ? 0 : transmit(rank, port, done_us, bytes));
    }
    for (std::uint32_t i = first_successors_[task]; i < first_successors_[task + 1]; ++i)
      release(successors_[i], done_us);
  }

  [[nodiscard]] double own_us(Id task, const Rank& rank, double bytes) const {
    double messages_us = 0;
    bool is_local = true;
    for (const auto ports : {job_.sources(task), job_.destinations(task)}) {
      for (const JobGraph::Port& port : ports) {
        if (!port.operand.is_link()) continue;
        messages_us += costs_[level_to(rank, port)].message_us;
        is_local = false;
      }
    }
    if (is_gathered_[task]) messages_us *= std::min(1.0, bytes / gathered_bytes);
    // A link's bandwidth includes the copies into it and out of it.
    const auto passes = static_cast<double>(job_.sources(task).size() - (is_local ? 0 : 1));
    return messages_us + (passes * bytes / local_gbs_ / 1e3);
  }

  /// Returns when the frame has arrived.
  double transmit(Rank& sender, const JobGraph::Port& port, double now_us, double bytes) {
    const std::size_t level = level_to(sender, port);
    const double duration_us = bytes / costs_[level].bandwidth_gbs / 1e3;
    double leaves_us = std::max(now_us, sender.way_out_us[level]);
    if (level == 0 && sender.socket != ranks_[port.operand.index].socket) {
      double& free_us = between_sockets_us_[sender.server];
      free_us = std::max(free_us, now_us) + (bytes / socket_gbs_ / 1e3);
      leaves_us = std::max(leaves_us, free_us - duration_us);
    }
    sender.way_out_us[level] = leaves_us + duration_us;
    double& way_in_us = ranks_[port.operand.index].way_in_us[level];
    way_in_us = std::max(way_in_us, leaves_us + costs_[level].latency_us) + duration_us;
    return way_in_us;
  }

  void release(Id task, double when_us) {
    ready_us_[task] = std::max(ready_us_[task], when_us);
    if (--waiting_for_[task] == 0) events_.emplace(ready_us_[task], task);
  }

  const JobGraph& job_;
  std::array<LevelCost, level_count> costs_;
  std::array<LinkKind, level_count> links_;
  double socket_gbs_;
  double local_gbs_;
  SliceLengths lengths_;
  std::uint64_t segment_bytes_;
  std::vector<Rank> ranks_;
  /// When the way between a server's sockets is next free.
  std::map<const Topology::Server*, double> between_sockets_us_;
  /// For each task, whether its frames join messages that earlier tasks began.
  std::vector<bool> is_gathered_;
  std::vector<Id> successors_;
  std::vector<std::uint32_t> first_successors_;
  std::vector<double> ready_us_;
  std::vector<std::uint32_t> waiting_for_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
};

}  // namespace

double simulate_us(const JobGraph& job, const Topology& topology, const SimulatedCall& call) {
  running_order(job);
  return Simulator(job, topology, call).run();
}

}  // namespace plait
