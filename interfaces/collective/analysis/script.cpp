#include "interfaces/collective/analysis/script.hpp"

#include <algorithm>
#include <optional>

namespace plait {
namespace {

/// By rank.
std::vector<std::uint8_t> levels_from(const Topology& topology, int rank) {
  std::vector<std::uint8_t> levels(topology.size(), 2);
  const auto has_rank = [&](const Topology::Server& server) {
    return std::ranges::find(server, rank) != server.end();
  };
  for (const Topology::SuperPod& pod : topology.super_pods) {
    if (std::ranges::none_of(pod, has_rank)) continue;
    for (const Topology::Server& server : pod) {
      const std::uint8_t level = has_rank(server) ? 0 : 1;
      for (const int peer : server) levels.at(peer) = level;
    }
  }
  return levels;
}

}  // namespace

Script script_of_plan(const Plan& plan, const Topology& topology, int rank) {
  const std::vector<std::uint8_t> levels = levels_from(topology, rank);
  Script script;
  std::optional<std::uint32_t> plans_step;
  std::uint32_t steps = 0;
  for (const Task& task : plan.tasks) {
    const auto add = [&](const std::vector<Operand>& operands, Verb verb) {
      for (const Operand& operand : operands) {
        if (!operand.is_link()) continue;
        if (plans_step != task.step) ++steps;
        plans_step = task.step;
        script.push_back({.step = steps - 1,
                          .slice = task.extent.index,
                          .peer = static_cast<int>(operand.index),
                          .verb = verb,
                          .level = levels.at(operand.index)});
      }
    };
    add(task.sources, task.sources.size() > 1 ? Verb::accumulate : Verb::receive);
    add(task.destinations, Verb::send);
  }
  return script;
}

}  // namespace plait
