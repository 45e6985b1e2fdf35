// Graph files. What loads must save and load again; and if it is small, be interpreted, compiled
// and run, or refused.

#include <cmath>

#include "apps/kit/stepped_scheduler.hpp"
#include "apps/library/parts.hpp"
#include "components/dispatcher/graph/bound_graph.hpp"
#include "components/graph_optimizer/fit.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "components/tiling_service/profiles.hpp"
#include "components/tiling_service/tilings.hpp"
#include "interfaces/graph/check.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/ports.hpp"
#include "interfaces/graph/printing.hpp"
#include "platform/devices/cpu/cpu_device.hpp"
#include "platform/devices/reference/interpreter.hpp"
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

std::vector<SizeValue> values_for(const ir::Graph& graph, const std::vector<std::string>& names) {
  std::vector<SizeValue> values;
  for (const std::string& name : names) {
    const bool is_batch = name == ir::batch_name && graph.largest_batch() > 0;
    values.push_back(
        {name, is_batch ? (graph.largest_batch() + 1) / 2 : 3 - (std::ssize(values) % 4)});
  }
  return values;
}

/// An extent of 0 does not make the others cheap. A kernel that reads its trips may take any time.
bool is_small(const ir::Graph& graph) {
  const std::vector<std::string> names = graph.size_names();
  const std::vector<SizeValue> values = values_for(graph, names);
  const auto volume_of = [&](const Sizes& shape) {
    double volume = 1;
    for (const Size& extent : shape)
      volume *= ir::has_variable(extent)
                    ? INFINITY
                    : static_cast<double>(std::max<std::int64_t>(extent.at(values), 1));
    return volume;
  };
  double elements = 0;
  for (const ir::Storage& storage : graph.storages) elements += volume_of(storage.shape);
  for (const ir::Tensor& tensor : graph.tensors)
    elements = std::max(elements, volume_of(tensor.shape));
  std::vector<double> trips{1};
  for (const ir::Operation& operation : graph.operations) {
    if (operation.kind == ir::Kind::end) trips.pop_back();
    if (operation.opens())
      trips.push_back(trips.back() * (operation.variables() > 0 ? volume_of(operation.sizes) : 1));
    elements = std::max(elements, 16 * trips.back());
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

/// Calls `run(sizes, inputs, outputs)`. Each buffer is an allocation of its own, for ASan.
template <class Run>
void with_buffers(const ir::Graph& graph, Run run) {
  const Ports ports(graph);
  const std::vector<std::string> names = graph.size_names();
  const std::vector<SizeValue> values = values_for(graph, names);
  std::vector<std::vector<std::byte>> memory;
  const auto buffers_for = [&](ir::Role role) {
    std::vector<Buffer> buffers;
    for (const Port& port : ports.describe(role, {})) {
      const std::size_t count = std::max<std::int64_t>(ir::volume_of(port.sizes).at(values), 0);
      buffers.emplace_back(memory.emplace_back(count * size_of(port.type)).data(), count,
                           port.type);
    }
    return buffers;
  };
  const std::vector<Buffer> sources = buffers_for(ir::Role::input);
  const std::vector<ConstBuffer> inputs(sources.begin(), sources.end());
  const std::vector<Buffer> outputs = buffers_for(ir::Role::output);
  Ports::Findings found;
  ports.check(inputs, outputs, values, found);
  run(found.sizes, inputs, outputs);
}

void compile_and_run(const ir::Graph& graph, const char* profile) {
  static kit::SteppedScheduler scheduler;
  static CpuDevice device({.cores = 2}, scheduler);
  const auto compiled = std::make_shared<const ir::Graph>(
      after_passes(graph, find_profile(profile, device.profile())));
  const auto bound = std::make_shared<BoundGraph>(
      compiled,
      GraphSetting{device, DeviceId::cpu, std::make_shared<MemoryPool>([](std::size_t bytes) {
                     return device.allocate(bytes);
                   }),
                   scheduler});
  const std::unique_ptr<GraphRun> executable = bound->make_run({});
  with_buffers(*compiled, [&](const Shape& sizes, const auto& inputs, const auto& outputs) {
    executable->submit(sizes, inputs, outputs, false);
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
    with_buffers(shaped, [&](const Shape& sizes, const auto& inputs, const auto& outputs) {
      ir::interpret(shaped, sizes, inputs, outputs);
    });
    compile_and_run(*graph, "host");
    compile_and_run(*graph, "ascend910b");
  });
}

}  // namespace plait::fuzz
