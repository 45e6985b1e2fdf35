// The uses of each piece of DDR fall into *phases*. Within one, stages only read, or only add, or
// write parts that are known not to overlap. A phase begins when the one before it has ended.

#include "components/dispatcher/graph/stage_order.hpp"

#include <map>
#include <optional>

#include "interfaces/graph/kernel.hpp"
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
  std::vector<std::uint32_t> stages;
  std::optional<std::uint32_t> after;
};

/// By piece of memory, which storages with one slot share.
std::map<std::int64_t, Use> uses_of(const Graph& graph, const std::vector<Usage>& usage,
                                    std::span<const Operation> stage, bool deterministic) {
  std::map<std::int64_t, Use> uses;
  const auto note = [&](TensorId tensor, Way way) {
    const Use use{graph.root_of(tensor), way};
    if (graph.space_of(tensor) != Space::ddr || usage[use.root].writes == 0) return;
    const std::int32_t slot = graph.storages[use.root].slot;
    Use& known =
        uses.try_emplace(slot >= 0 ? -1 - std::int64_t{slot} : use.root, use).first->second;
    if (known != use) known.way = Way::alone;
  };
  for (const Operation& operation : stage) {
    for (const TensorId input : operation.inputs) note(input, Way::reads);
    for (const TensorId output : operation.outputs) {
      const bool is_apart =
          usage[graph.root_of(output)].is_written_once && operation.kind != Kind::multiply_add;
      note(output, operation.atomic && !deterministic ? Way::adds
                   : is_apart                         ? Way::writes_apart
                                                      : Way::alone);
    }
  }
  return uses;
}

}  // namespace

StageOrder::StageOrder(const Graph& graph, bool deterministic) : stages(stages_of(graph)) {
  const std::vector<Usage> usage = usage_of(graph);
  successors.resize(stages.size());
  predecessor_counts.resize(stages.size());
  const auto connect = [this](std::uint32_t from, std::uint32_t to) {
    successors[from].push_back(to);
    ++predecessor_counts[to];
  };
  const auto end_of = [&](const Phase& phase) -> std::optional<std::uint32_t> {
    if (phase.stages.size() <= 1)
      return phase.stages.empty() ? std::nullopt : std::optional(phase.stages[0]);
    const auto join = static_cast<std::uint32_t>(successors.size());
    successors.emplace_back();
    predecessor_counts.push_back(0);
    for (const std::uint32_t stage : phase.stages) connect(stage, join);
    return join;
  };

  std::map<std::int64_t, Phase> phases;
  std::map<int, std::uint32_t> latest_on_stream;
  std::vector<std::vector<std::uint32_t>> writers(graph.storages.size());
  for (std::uint32_t stage = 0; stage < stages.size(); ++stage) {
    task_flags.push_back(stages[stage][0].is_collective());
    if (is_task(stage)) {
      const int stream = stages[stage][0].collective->stream;
      if (stream < 0) refuse("a collective has no stream; it needs the pass stream_assignment");
      const auto [latest, is_first] = latest_on_stream.try_emplace(stream, stage);
      if (!is_first) connect(std::exchange(latest->second, stage), stage);
    }
    for (const auto& [memory, use] : uses_of(graph, usage, stages[stage], deterministic)) {
      Phase& phase = phases[memory];
      if (phase.use != use || use.way == Way::alone) phase = {use, {}, end_of(phase)};
      phase.stages.push_back(stage);
      if (use.way != Way::reads) writers[use.root].push_back(stage);
      if (!phase.after) continue;
      if (use.way == Way::reads && add_reading_band(graph, *phase.after, use.root, stage)) {
        // The memory's next use can no longer count on the readers to have waited for the task.
        if (bands[*phase.after].readers.size() == 1) phase.stages.push_back(*phase.after);
      } else if (use.way != Way::reads ||
                 !add_writing_bands(graph, stage, use.root, writers[use.root])) {
        connect(*phase.after, stage);
      }
    }
  }
}

bool StageOrder::add_writing_bands(const Graph& graph, std::uint32_t task, StorageId root,
                                   std::span<const std::uint32_t> writers) {
  const Operation& call = stages[task][0];
  if (!is_task(task) || call.inputs.empty() || graph.root_of(call.inputs[0]) != root ||
      graph.storages[root].role != Role::internal ||
      !are_writing_bands(graph, call, stages, writers))
    return false;
  bands[task].writers.assign(writers.begin(), writers.end());
  return true;
}

bool StageOrder::add_reading_band(const Graph& graph, std::uint32_t writer, StorageId root,
                                  std::uint32_t stage) {
  if (writer >= stages.size() || !is_task(writer) ||
      graph.root_of(stages[writer][0].output()) != root ||
      !is_reading_band(graph, stages[writer][0], stages[stage]))
    return false;
  bands[writer].readers.push_back(stage);
  ++predecessor_counts[stage];
  return true;
}

}  // namespace plait
