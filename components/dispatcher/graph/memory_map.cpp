#include "components/dispatcher/graph/memory_map.hpp"

#include <map>

#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {

MemoryMap::MemoryMap(const ir::Graph& graph, const HostProgram& program, ir::Formulas& formulas,
                     std::int64_t line_bytes)
    : workspace_bytes(formulas.constant(0)) {
  const auto slot_of = [&](ir::StorageId id) {
    return graph.storages[id].slot >= 0 ? graph.storages[id].slot : -1 - std::int64_t{id};
  };
  const std::vector<ir::Usage> usage = usage_of(graph);
  std::map<std::int64_t, std::vector<ir::StorageId>> slots;
  for (ir::StorageId id = 0; id < graph.storages.size(); ++id) {
    const ir::Storage& storage = graph.storages[id];
    if (storage.role == ir::Role::internal && storage.space == ir::Space::ddr &&
        usage[id].last_use >= 0)
      slots[slot_of(id)].push_back(id);
  }
  // The slots of a stretch lie side by side. One that has its place already is left there.
  const auto lay_out = [&](std::span<const std::int64_t> stretch, auto& into) {
    for (const std::int64_t slot : stretch) {
      Register bytes = formulas.constant(0);
      for (const ir::StorageId id : std::exchange(slots[slot], {})) {
        into.emplace_back(id, workspace_bytes);
        bytes = formulas.max(bytes, formulas.add(bytes_of(graph.storages[id])));
      }
      workspace_bytes = formulas.sum(workspace_bytes, bytes);
    }
    // The spare line keeps tensors of a round size out of each other's cache sets.
    workspace_bytes =
        formulas.round_up(formulas.sum(workspace_bytes, formulas.constant(line_bytes)), line_bytes);
  };
  for (const auto task : tasks_of(graph)) {
    if (task.size() == 1) continue;
    std::array<std::vector<std::int64_t>, 2> sides;
    for (const ir::Operation& member : task) {
      sides[0].push_back(slot_of(graph.root_of(member.inputs[0])));
      sides[1].push_back(slot_of(graph.root_of(member.output())));
    }
    for (const auto& side : sides) lay_out(side, places);
  }
  for (const auto& [slot, storages] : slots) lay_out(std::span(&slot, 1), places);
  slots.clear();
  for (const HostProgram::Step& step : program.steps) {
    for (const ir::StorageId id : step.alternating) slots[slot_of(id)].push_back(id);
  }
  for (const auto& [slot, storages] : slots) lay_out(std::span(&slot, 1), second_places);
}

}  // namespace plait
