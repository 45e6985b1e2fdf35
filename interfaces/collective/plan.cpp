#include "interfaces/collective/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "plait/error.hpp"

namespace plait {
namespace {

using Kind = Operand::Kind;

bool any_link(const std::vector<Operand>& operands) {
  return std::ranges::any_of(operands, &Operand::is_link);
}

bool repeats_a_link(const std::vector<Operand>& operands) {
  std::vector<std::uint32_t> peers;
  for (const Operand& operand : operands) {
    if (operand.is_link()) peers.push_back(operand.index);
  }
  std::ranges::sort(peers);
  return std::ranges::adjacent_find(peers) != peers.end();
}

}  // namespace

std::uint64_t place_of(const Plan& plan, Operand operand) {
  const Kind kind = plan.in_place && operand.kind == Kind::input ? Kind::output : operand.kind;
  return std::uint64_t{operand.index} << 2U | static_cast<std::uint64_t>(kind);
}

std::vector<int> peers_of(const Plan& plan) {
  std::vector<int> peers;
  for (const Task& task : plan.tasks) {
    for (const auto* operands : {&task.sources, &task.destinations}) {
      for (const Operand& operand : *operands) {
        if (operand.is_link()) peers.push_back(static_cast<int>(operand.index));
      }
    }
  }
  std::ranges::sort(peers);
  peers.erase(std::ranges::unique(peers).begin(), peers.end());
  return peers;
}

std::vector<std::vector<std::uint32_t>> predecessors_of(const Plan& plan) {
  std::vector<std::vector<std::uint32_t>> predecessors;
  std::unordered_map<std::uint32_t, std::uint32_t> last_receiver;
  std::unordered_map<std::uint32_t, std::uint32_t> last_sender;
  for (const Task& task : plan.tasks) {
    const auto index = static_cast<std::uint32_t>(predecessors.size());
    std::vector<std::uint32_t>& before = predecessors.emplace_back(task.after);
    const auto queue_up = [&](const std::vector<Operand>& operands, auto& last_user) {
      for (const Operand& operand : operands) {
        if (!operand.is_link()) continue;
        const auto [last, is_first] = last_user.emplace(operand.index, index);
        if (!is_first) before.push_back(std::exchange(last->second, index));
      }
    };
    queue_up(task.sources, last_receiver);
    queue_up(task.destinations, last_sender);
    std::ranges::sort(before);
    before.erase(std::ranges::unique(before).begin(), before.end());
  }
  return predecessors;
}

void check_form(const Plan& plan, int rank, int size, std::uint32_t blocks) {
  const auto refuse = [&](const std::string& cause) {
    throw Error(ErrorKind::internal,
                fmt::format("the plan \"{}\" for rank {} {}", plan.algorithm, rank, cause));
  };
  if (plan.parts == 0) refuse("cuts blocks into 0 parts");
  if (plan.segment_bytes == 0 || plan.segment_bytes % sizeof(std::uint64_t) != 0) {
    refuse(fmt::format("has segments of {} bytes, which splits elements", plan.segment_bytes));
  }
  const auto exists = [&](const Operand& operand) {
    if (operand.is_link())
      return std::cmp_less(operand.index, size) && !std::cmp_equal(operand.index, rank);
    if (operand.kind == Kind::scratch) return operand.index < plan.scratch_slots;
    return operand.kind < Kind::scratch && operand.index / plan.parts < blocks;
  };
  for (std::uint32_t index = 0; index < plan.tasks.size(); ++index) {
    const Task& task = plan.tasks[index];
    const auto require = [&](bool holds, std::string_view fault) {
      if (!holds) refuse(fmt::format("is malformed: task {} {}", index, fault));
    };
    require(!task.sources.empty() && !task.destinations.empty(), "lacks a source or a destination");
    require(
        std::ranges::all_of(task.sources, exists) && std::ranges::all_of(task.destinations, exists),
        "names a slice, slot or peer that does not exist");
    require(task.extent.kind < Kind::scratch && exists(task.extent), "has no slice as its extent");
    require(std::ranges::count(task.destinations, Kind::input, &Operand::kind) == 0,
            "writes the input");
    require(!repeats_a_link(task.sources) && !repeats_a_link(task.destinations),
            "names a link twice");
    require(std::ranges::all_of(task.after, [&](std::uint32_t other) { return other < index; }),
            "depends on a task that is not before it");
  }
}

const Operand* home_of(const Task& task) {
  if (!any_link(task.destinations)) return nullptr;
  if (task.sources.size() == 1 && task.sources[0].kind < Kind::scratch) return task.sources.data();
  const auto output = std::ranges::find(task.destinations, Kind::output, &Operand::kind);
  return output == task.destinations.end() ? nullptr : &*output;
}

std::vector<Loan> loans_of(const Plan& plan) {
  std::vector<Loan> loans(plan.tasks.size());
  std::unordered_map<std::uint64_t, std::uint32_t> next_writers;
  for (auto index = static_cast<std::uint32_t>(plan.tasks.size()); index-- > 0;) {
    const Task& task = plan.tasks[index];
    if (const Operand* home = home_of(task)) {
      const auto writer = next_writers.find(place_of(plan, *home));
      if (writer == next_writers.end()) {
        loans[index].allowed = true;
      } else if (plan.tasks[writer->second].step > task.step && !any_link(task.sources) &&
                 task.sources.size() == 1) {
        // A task that forwards what it receives sends in a later step than its own, so it stays
        // out.
        loans[index] = {.allowed = true, .next_writer = writer->second};
      }
    }
    for (const Operand& destination : task.destinations) {
      if (!destination.is_link()) next_writers[place_of(plan, destination)] = index;
    }
  }
  return loans;
}

}  // namespace plait
