// While the plans come in, a wait for another rank can only name a port of its own rank: the frame
// that it is about. Once all frames are matched, that becomes the task at the frame's other end.

#include "interfaces/collective/analysis/job_graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "interfaces/collective/link.hpp"
#include "plait/error.hpp"

namespace plait {

using Reason = JobGraph::Wait::Reason;

namespace {

constexpr std::size_t million = 1'000'000;
/// Making one rank's plan takes time for each rank, and an operand about 50 bytes.
constexpr int most_followed_ranks = 8192;
constexpr std::size_t most_followed_operands = 32 * million;
constexpr int sampled_ranks = 8;

[[noreturn]] void refuse_size(const std::string& cause) {
  throw Error(ErrorKind::invalid_argument,
              fmt::format("the plans of all ranks are too large to verify or simulate: {}; take a "
                          "smaller topology",
                          cause));
}

}  // namespace

void JobGraph::check_ranks(int ranks) {
  if (ranks > most_followed_ranks)
    refuse_size(fmt::format("there are {} ranks, and the limit is {}", ranks, most_followed_ranks));
}

JobGraph::JobGraph(Collective collective, int ranks, const PlanSource& plan_of)
    : collective_(collective), blocks_(has_rank_blocks(collective) ? ranks : 1) {
  check_ranks(ranks);
  std::size_t fewest_operands = SIZE_MAX;
  for (int rank = 0; rank < ranks; ++rank) {
    Plan plan = plan_of(rank);
    check_form(plan, rank, ranks, blocks_);
    if (rank > 0 &&
        (plan.parts != header(0).parts || plan.segment_bytes != header(0).segment_bytes)) {
      refuse(fmt::format("rank {} has {} parts and segments of {} bytes, but rank 0 has {} and {}",
                         rank, plan.parts, plan.segment_bytes, header(0).parts,
                         header(0).segment_bytes));
    }
    const std::size_t before = ports_.size();
    add(std::move(plan));
    // The smallest plan so far stands for those to come, once there are more than the roots'.
    fewest_operands = std::min(fewest_operands, ports_.size() - before);
    const std::size_t expected =
        ports_.size() + (rank < sampled_ranks ? 0 : fewest_operands * (ranks - 1 - rank));
    if (expected > most_followed_operands) {
      refuse_size(fmt::format(
          "\"{}\" on {} ranks has {} million operands or more, and the limit is {} million",
          header(0).algorithm, ranks, expected / million, most_followed_operands / million));
    }
    if (waits_.size() >= none) refuse_size("their tasks wait for too many others");
  }
  match_frames();
  find_waits_between_ranks();
}

void JobGraph::add(Plan plan) {
  const Id first = size();
  const std::vector<std::vector<std::uint32_t>> predecessors = predecessors_of(plan);
  const std::vector<Loan> loans = loans_of(plan);
  std::vector<std::vector<std::uint32_t>> lent_ports(plan.tasks.size());
  std::unordered_map<std::uint32_t, std::vector<std::uint32_t>> sending_ports;
  const auto next_port = [&] { return static_cast<std::uint32_t>(ports_.size()); };
  for (std::size_t index = 0; index < plan.tasks.size(); ++index) {
    const Task& task = plan.tasks[index];
    nodes_.push_back({ranks(), task.step, task.extent, task.completes, next_port(),
                      next_port() + static_cast<std::uint32_t>(task.sources.size())});
    for (const std::uint32_t other : predecessors[index])
      waits_.push_back({first + other, Reason::order});
    for (const std::uint32_t port : lent_ports[index]) waits_.push_back({port, Reason::loan});
    for (const Operand& source : task.sources) {
      if (source.is_link()) waits_.push_back({next_port(), Reason::frame});
      ports_.push_back({source});
    }
    for (const Operand& destination : task.destinations) {
      if (destination.is_link()) {
        std::vector<std::uint32_t>& sent = sending_ports[destination.index];
        if (sent.size() >= Link::guaranteed_frames)
          waits_.push_back({sent[sent.size() - Link::guaranteed_frames], Reason::room});
        sent.push_back(next_port());
        if (const std::uint32_t writer = loans[index].next_writer; writer != Loan::no_task)
          lent_ports[writer].push_back(next_port());
      }
      ports_.push_back({destination});
    }
    first_waits_.push_back(waits_.size());
  }
  first_tasks_.push_back(size());
  plan.tasks = std::vector<Task>();
  headers_.push_back(std::move(plan));
}

void JobGraph::match_frames() {
  struct End {
    int sender;
    Id task;
    std::uint32_t port;
  };
  const auto index_of = [&](const Port& port) {
    return static_cast<std::uint32_t>(&port - ports_.data());
  };
  // For each receiver: by sender, and then in the order of the link.
  std::vector<std::vector<End>> arrivals(ranks());
  for (Id task = 0; task < size(); ++task) {
    for (const Port& port : destinations(task)) {
      if (port.operand.is_link())
        arrivals[port.operand.index].push_back({nodes_[task].rank, task, index_of(port)});
    }
  }
  for (int rank = 0; rank < ranks(); ++rank) {
    std::map<int, std::span<const End>> links;
    for (const End& end : arrivals[rank]) {
      std::span<const End>& link = links[end.sender];
      link = {link.empty() ? &end : link.data(), link.size() + 1};
    }
    for (Id task = first_task(rank); task < first_task(rank + 1); ++task) {
      for (const Port& port : sources(task)) {
        if (!port.operand.is_link()) continue;
        std::span<const End>& link = links[static_cast<int>(port.operand.index)];
        if (link.empty()) {
          refuse(fmt::format("{} waits for a frame that rank {} never sends", describe(task),
                             port.operand.index));
        }
        ports_[index_of(port)].partner = link.front().task;
        ports_[link.front().port].partner = task;
        link = link.subspan(1);
      }
    }
    for (const auto& [sender, link] : links) {
      if (link.empty()) continue;
      refuse(fmt::format("{} sends a frame that is left over: rank {} never receives it",
                         describe(link.front().task), rank));
    }
  }
}

void JobGraph::find_waits_between_ranks() {
  for (Wait& wait : waits_) {
    if (wait.reason != Reason::order) wait.task = ports_[wait.task].partner;
  }
}

std::span<const JobGraph::Port> JobGraph::sources(Id task) const {
  return {ports_.data() + nodes_[task].first_source,
          ports_.data() + nodes_[task].first_destination};
}

std::span<const JobGraph::Port> JobGraph::destinations(Id task) const {
  const std::size_t end = task + 1 == size() ? ports_.size() : nodes_[task + 1].first_source;
  return {ports_.data() + nodes_[task].first_destination, ports_.data() + end};
}

std::span<const JobGraph::Wait> JobGraph::waits(Id task) const {
  return {waits_.data() + first_waits_[task], waits_.data() + first_waits_[task + 1]};
}

std::string JobGraph::describe(Id task) const {
  const Node& node = nodes_[task];
  return fmt::format("rank {}, task {} (step {})", node.rank, task - first_task(node.rank),
                     node.step);
}

void JobGraph::refuse(const std::string& cause) const {
  throw Error(ErrorKind::internal, fmt::format("the plans \"{}\" for {} are wrong: {}",
                                               header(0).algorithm, name_of(collective_), cause));
}

}  // namespace plait
