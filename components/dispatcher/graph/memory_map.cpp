#include "components/dispatcher/graph/memory_map.hpp"

#include <fmt/format.h>

#include <map>

#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

constexpr std::int64_t line_bytes = 64;
constexpr std::int64_t most_bytes = std::int64_t{1} << 46U;

using Slot = std::pair<Space, std::int64_t>;

Slot slot_of(const Graph& graph, StorageId id) {
  const Storage& storage = graph.storages[id];
  return {storage.space, storage.slot >= 0 ? storage.slot : -1 - std::int64_t{id}};
}

std::int64_t room_for(const Storage& storage, const TileKernels& kernels) {
  if ((storage.space != Space::l0a && storage.space != Space::l0b) || storage.shape.size() < 2)
    return bytes_of(storage);
  if (!has_matmul(storage.type)) refuse("a tile in L0A or L0B has a type that no matmul takes");
  const MatmulKernels& matmul = kernels.matmul(storage.type);
  const auto packed_bytes = storage.space == Space::l0a ? matmul.left_bytes : matmul.right_bytes;
  return static_cast<std::int64_t>(packed_bytes(storage.shape.end()[-2], storage.shape.back()));
}

}  // namespace

MemoryMap::MemoryMap(const Graph& graph, const TileKernels& kernels)
    : places(graph.storages.size()) {
  for (const Role role : {Role::input, Role::output}) {
    for (const StorageId port : graph.ports(role)) places[port].base = base_count++;
  }
  const std::vector<Usage> usage = usage_of(graph);
  std::map<Slot, std::vector<StorageId>> slots;
  for (StorageId id = 0; id < graph.storages.size(); ++id) {
    const Storage& storage = graph.storages[id];
    places[id].type = storage.type;
    if (storage.role == Role::constant)
      places[id].offset = reinterpret_cast<std::intptr_t>(storage.data->data());
    if (storage.role == Role::internal && usage[id].last_use >= 0)
      slots[slot_of(graph, id)].push_back(id);
  }
  // The slots of a stretch lie side by side. One that has its place already is left there.
  const auto lay_out = [&](std::span<const Slot> stretch) {
    const bool in_ddr = stretch[0].first == Space::ddr;
    std::int64_t& end = in_ddr ? workspace_bytes : scratch_bytes;
    for (const Slot& slot : stretch) {
      std::int64_t bytes = 0;
      for (const StorageId id : std::exchange(slots[slot], {})) {
        places[id].base = in_ddr ? workspace : scratch;
        places[id].offset = end;
        bytes = std::max(bytes, room_for(graph.storages[id], kernels));
      }
      end += bytes;
      if (end > most_bytes) refuse("the graph's tensors need more than 64 TiB");
    }
    // The spare line keeps tiles of a round size out of each other's cache sets.
    end = round_up(end, line_bytes) + line_bytes;
  };
  for (const auto task : tasks_of(graph)) {
    if (task.size() == 1) continue;
    std::array<std::vector<Slot>, 2> sides;
    for (const Operation& member : task) {
      sides[0].push_back(slot_of(graph, graph.root_of(member.inputs[0])));
      sides[1].push_back(slot_of(graph, graph.root_of(member.output())));
    }
    std::ranges::for_each(sides, lay_out);
  }
  for (const auto& [slot, storages] : slots) lay_out(std::span(&slot, 1));
}

void MemoryMap::check_reach(std::uint32_t base, std::int64_t bytes,
                            std::span<const std::int64_t> port_bytes, std::int64_t batch) {
  if (base < first_port || bytes <= port_bytes[base]) return;
  refuse(
      fmt::format("at a batch of {}, the graph reaches beyond a batched buffer; a tensor on it "
                  "lacks its valid shape",
                  batch));
}

}  // namespace plait
