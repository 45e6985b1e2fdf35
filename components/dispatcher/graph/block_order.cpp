// The uses of each piece of DDR fall into *phases*. Within one, blocks only read, or only add, or
// write parts that are known not to overlap. A phase begins when the one before it has ended.

#include "components/dispatcher/graph/block_order.hpp"

#include <map>
#include <optional>

#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

enum class Way : std::uint8_t { reads, adds, writes_apart, alone };

struct Use {
  StorageId root = 0;
  Way way = Way::alone;

  friend bool operator==(const Use&, const Use&) = default;
};

struct Phase {
  Use use;
  std::vector<std::uint32_t> blocks;
  std::optional<std::uint32_t> after;
};

/// A tile is read back soon after it is written, or not by its own block.
constexpr std::ptrdiff_t writes_to_remember = 64;

/// By piece of memory, which storages with one slot share.
std::map<std::int64_t, Use> uses_of(const Graph& graph, const std::vector<Usage>& usage,
                                    std::span<const Operation> block, bool deterministic) {
  std::map<std::int64_t, Use> uses;
  std::vector<std::pair<StorageId, Box>> written;
  const auto note = [&](TensorId tensor, Way way) {
    const Use use{graph.root_of(tensor), way};
    const std::int32_t slot = graph.storages[use.root].slot;
    Use& known =
        uses.try_emplace(slot >= 0 ? -1 - std::int64_t{slot} : use.root, use).first->second;
    if (known != use) known.way = Way::alone;
  };
  const auto read = [&](TensorId tensor, const Box& box) {
    const auto covers = [&](const auto& own) {
      return own.first == graph.tensors[tensor].storage && own.second.contains(box);
    };
    if (std::none_of(written.end() - std::min(std::ssize(written), writes_to_remember),
                     written.end(), covers))
      note(tensor, Way::reads);
  };
  const auto is_shared = [&](TensorId tensor) {
    return graph.space_of(tensor) == Space::ddr && usage[graph.root_of(tensor)].writes > 0;
  };
  for (const Operation& operation : block) {
    for (std::size_t i = 0; i < operation.inputs.size(); ++i) {
      if (is_shared(operation.inputs[i])) read(operation.inputs[i], box_read(graph, operation, i));
    }
    const TensorId output = operation.output();
    if (!is_shared(output)) continue;
    if (operation.kind == Kind::multiply_add) read(output, box_written(graph, operation));
    if (operation.atomic) {
      note(output, deterministic ? Way::alone : Way::adds);
    } else {
      note(output, usage[graph.root_of(output)].is_written_once ? Way::writes_apart : Way::alone);
      written.emplace_back(graph.tensors[output].storage, box_written(graph, operation));
    }
  }
  return uses;
}

bool are_one_block(const Operation& first, const Operation& second, bool can_be_cut) {
  if (!first.is_collective() && !second.is_collective())
    return !can_be_cut || first.block == second.block;
  if (!can_be_cut) refuse("a tile stays in a core's buffers across a collective");
  return share_bucket(first, second);
}

}  // namespace

BlockOrder::BlockOrder(const Graph& graph, bool deterministic) {
  const std::vector<Usage> usage = usage_of(graph);
  const std::vector<bool> cuts = possible_cuts(graph, usage);
  const std::span all(graph.operations);
  for (std::size_t first = 0, last = 1; first < all.size(); first = last++) {
    while (last < all.size() && are_one_block(all[last - 1], all[last], cuts[last])) ++last;
    blocks.push_back(all.subspan(first, last - first));
  }
  successors.resize(blocks.size());
  predecessor_counts.resize(blocks.size());
  const auto connect = [this](std::uint32_t from, std::uint32_t to) {
    successors[from].push_back(to);
    ++predecessor_counts[to];
  };
  const auto end_of = [&](const Phase& phase) -> std::optional<std::uint32_t> {
    if (phase.blocks.size() <= 1)
      return phase.blocks.empty() ? std::nullopt : std::optional(phase.blocks[0]);
    const auto join = static_cast<std::uint32_t>(successors.size());
    successors.emplace_back();
    predecessor_counts.push_back(0);
    for (const std::uint32_t block : phase.blocks) connect(block, join);
    return join;
  };

  std::map<std::int64_t, Phase> phases;
  std::map<int, std::uint32_t> latest_on_stream;
  for (std::uint32_t block = 0; block < blocks.size(); ++block) {
    if (is_task(block)) {
      const int stream = blocks[block][0].collective->stream;
      if (stream < 0) refuse("a collective has no stream; it needs the pass stream_assignment");
      const auto [latest, is_first] = latest_on_stream.try_emplace(stream, block);
      if (!is_first) connect(std::exchange(latest->second, block), block);
    }
    for (const auto& [memory, use] : uses_of(graph, usage, blocks[block], deterministic)) {
      Phase& phase = phases[memory];
      if (phase.use != use || use.way == Way::alone) phase = {use, {}, end_of(phase)};
      if (phase.after) connect(*phase.after, block);
      phase.blocks.push_back(block);
    }
  }
}

}  // namespace plait
