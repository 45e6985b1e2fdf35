// Graph files. What loads must save and load again; and if it is small, be interpreted, compiled
// and run, or refused.

#include "apps/kit/stepped_scheduler.hpp"
#include "apps/library/graph/ports.hpp"
#include "apps/library/parts.hpp"
#include "components/dispatcher/graph/graph_executor.hpp"
#include "components/graph_optimizer/fit.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "components/tiling_service/profiles.hpp"
#include "components/tiling_service/tilings.hpp"
#include "interfaces/graph/check.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/interpreter.hpp"
#include "interfaces/graph/printing.hpp"
#include "platform/devices/cpu/cpu_device.hpp"
#include "platform/formats/graph_file.hpp"
#include "tests/fuzz/refusal.hpp"
#include "tests/fuzz/targets.hpp"

namespace plait::fuzz {
namespace {

constexpr std::int64_t most_elements = 2048;

void check_round_trip(const ir::Graph& graph, GraphFormat format) {
  std::string bytes;
  allow(ErrorKind::invalid_argument, [&] { bytes = format_graph(graph, format); });
  if (bytes.empty()) return;
  const ir::Graph again = parse_graph(bytes);
  require(to_text(again) == to_text(graph), "a saved graph loads as it was");
  require(format_graph(again, format) == bytes, "a loaded graph saves as it was");
}

/// An extent of 0 does not make the others cheap.
bool is_small(const ir::Graph& graph) {
  std::int64_t elements = 0;
  for (const ir::Storage& storage : graph.storages) {
    std::int64_t volume = 1;
    for (const std::int64_t extent : storage.shape) volume *= std::max<std::int64_t>(extent, 1);
    elements += volume;
  }
  return elements <= most_elements;
}

ir::Graph after_passes(ir::Graph graph, const ChipProfile& profile) {
  static const Registry parts = parts_for({});
  for (const std::string& name : default_pass_names()) {
    const Pass& pass = *parts.passes()[name];
    std::vector<Tiling> tilings;
    for (const TilingQuestion& question : begin_pass(pass, graph))
      tilings.push_back(
          choose_tiling(question, profile, *parts.strategies()[usual_strategy(profile)]));
    graph = finish_pass(pass, std::move(graph), {profile, false, tilings});
  }
  check_fit(graph, profile);
  return graph;
}

template <class Action>
bool is_refused(Action action) {
  bool refused = true;
  allow(ErrorKind::invalid_argument, [&] {
    action();
    refused = false;
  });
  return refused;
}

/// Calls `run(batch, inputs, outputs)`. Each buffer is an allocation of its own, for ASan.
template <class Run>
void with_buffers(const ir::Graph& graph, Run run) {
  const Ports ports(graph);
  const std::int64_t batch = (graph.largest_batch() + 1) / 2;
  std::vector<std::vector<std::byte>> memory;
  const auto buffers_for = [&](ir::Role role) {
    std::vector<Buffer> buffers;
    for (const Port& port : ports.describe(role, batch)) {
      const std::size_t count = ir::volume_of(port.shape);
      buffers.emplace_back(memory.emplace_back(count * size_of(port.type)).data(), count,
                           port.type);
    }
    return buffers;
  };
  const std::vector<Buffer> sources = buffers_for(ir::Role::input);
  const std::vector<ConstBuffer> inputs(sources.begin(), sources.end());
  const std::vector<Buffer> outputs = buffers_for(ir::Role::output);
  run(ports.check(inputs, outputs), inputs, outputs);
}

void compile_and_run(const ir::Graph& graph, const char* profile) {
  static kit::SteppedScheduler scheduler;
  static CpuDevice device({.cores = 2}, scheduler);
  const auto compiled = std::make_shared<const ir::Graph>(
      after_passes(graph, find_profile(profile, device.profile())));
  const std::shared_ptr<GraphExecutable> executable =
      bind_graph(compiled, device, scheduler, nullptr, 1, false);
  with_buffers(*compiled, [&](std::int64_t batch, const auto& inputs, const auto& outputs) {
    executable->start(batch, inputs, outputs);
    for (Progress progress{}; progress != Progress::done;) {
      progress = executable->step();
      require(progress != Progress::blocked, "one thread never waits");
    }
  });
}

}  // namespace

void graphs(std::string_view bytes) {
  std::optional<ir::Graph> graph;
  allow(ErrorKind::invalid_argument, [&] { graph = parse_graph(bytes); });
  if (!graph) return;
  to_graphviz(*graph);
  check_round_trip(*graph, GraphFormat::binary);
  check_round_trip(*graph, GraphFormat::json);
  allow(ErrorKind::invalid_argument, [&] {
    ir::Graph shaped = *graph;
    infer_all(shaped);
    check_complete(shaped);
    if (!is_small(shaped)) return;
    if (std::ranges::any_of(shaped.operations, &ir::Operation::is_collective)) {
      const ir::Graph tiles = after_passes(*graph, find_profile("host", {.cores = 2}));
      require(!is_refused([&] { check_collectives(tiles); }), "passes keep collectives runnable");
      return;
    }
    with_buffers(shaped, [&](std::int64_t batch, const auto& inputs, const auto& outputs) {
      ir::interpret(shaped, batch, inputs, outputs);
    });
    compile_and_run(*graph, "host");
    compile_and_run(*graph, "ascend910b");
  });
}

}  // namespace plait::fuzz
