#include "apps/cli/graph/run.hpp"

#include <fmt/format.h>

#include <chrono>

#include "apps/cli/command_files.hpp"
#include "apps/cli/failure.hpp"
#include "apps/cli/graph/port_arrays.hpp"
#include "apps/cli/graph/port_files.hpp"
#include "apps/cli/json_line.hpp"
#include "apps/cli/progress_line.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "apps/library/parts.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/shape.hpp"
#include "platform/formats/weights_file.hpp"
#include "platform/os/file.hpp"

namespace plait {
namespace {

using ir::describe;
using SteadyClock = std::chrono::steady_clock;

PortFiles input_files(const RunOptions& options, const Graph& graph) {
  const std::vector<Port> ports = ports_with_contents(graph);
  PortFiles files = files_of("--input", options.inputs, ports);
  for (const Port& port : ports) {
    // An export leaves a state's first contents there.
    const std::string saved = fmt::format("{}.{}.npy", options.graph, port.name);
    if (std::error_code unknown; port.is_state && port.name.find('/') == std::string::npos &&
                                 std::filesystem::exists(saved, unknown))
      files.emplace(port.name, saved);
    if (!port.accumulates && !files.contains(port.name))
      refuse(fmt::format("the input \"{0}\" ({1} {2}) is missing; give --input {0}=FILE.npy",
                         port.name, name_of(port.type),
                         port.batched ? describe(port.shape) : describe(port.sizes)));
  }
  return files;
}

PortFiles output_files(const RunOptions& options, const Graph& graph) {
  if (graph.outputs().empty()) refuse(fmt::format("\"{}\" has no outputs", options.graph));
  return files_of("--output", options.outputs, graph.outputs());
}

constexpr std::string_view rank_mark = "{rank}";

bool is_for_all_ranks(const PortFiles::value_type& file) {
  return file.second.find(rank_mark) == std::string::npos;
}

PortFiles with_rank(PortFiles files, int rank) {
  for (auto& [name, path] : files) {
    for (std::size_t at = 0; (at = path.find(rank_mark, at)) != std::string::npos;)
      path.replace(at, rank_mark.size(), std::to_string(rank));
  }
  return files;
}

PortFiles targets_of_rank(PortFiles targets, int rank) {
  if (rank != 0) std::erase_if(targets, is_for_all_ranks);
  return with_rank(std::move(targets), rank);
}

void add_ports(FileUses& uses, const PortFiles& sources, const PortFiles& targets) {
  for (const auto& [name, path] : sources) uses.reads("the input " + name, path);
  for (const auto& [name, path] : targets) uses.writes("the output " + name, path);
}

double milliseconds(SteadyClock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

}  // namespace

int run_graph(const RunOptions& options) {
  const Graph graph = detail::load_graph(options.graph, parts_for({}).all_operators());
  PortFiles sources = input_files(options, graph);
  PortFiles targets = output_files(options, graph);
  FileUses common = files_of_printing_command();
  common.reads("the graph", options.graph);
  common.reads("the weights", weights_path_of(options.graph));
  FileUses as_given = common;
  add_ports(as_given, sources, targets);

  // Only now, since it opens its trace and its recording.
  const Runtime runtime;
  CompileOptions compile = options.compile;
  std::optional<Communicator> world;
  if (std::ranges::any_of(detail::Access::state(graph).graph().operations,
                          &ir::Operation::is_collective)) {
    compile.groups["world"] = &world.emplace(Communicator::from_environment(runtime));
    // Each rank looks at the files of all, since another's output may be its input.
    for (int rank = 0; rank < world->size(); ++rank)
      add_ports(common, with_rank(sources, rank), targets_of_rank(targets, rank));
    sources = with_rank(sources, world->rank());
    targets = targets_of_rank(targets, world->rank());
  }
  for (const auto& [name, path] : targets) check_replaceable(path);
  std::vector<Port> all = graph.inputs();
  const std::size_t input_count = all.size();
  std::ranges::copy(graph.outputs(), std::back_inserter(all));
  std::vector<SizeValue> sizes = sizes_given(options.sizes);
  std::vector<npy::Array> arrays = read_ports(all, sources, sizes);
  for (const std::string& name : graph.size_names()) {
    if (std::ranges::count(sizes, name, &SizeValue::name) == 0)
      refuse(fmt::format("no file tells the size \"{0}\"; give --size {0}=VALUE", name));
  }
  std::vector<npy::Array> inputs;
  std::vector<npy::Array> outputs;
  const std::vector<Port> shaped = at_sizes(all, sizes);
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto source = sources.find(all[i].name);
    (i < input_count ? inputs : outputs)
        .push_back(source == sources.end()
                       ? zeros_for(shaped[i])
                       : fitted(std::move(arrays[i]), shaped[i], source->second,
                                std::ranges::none_of(std::span(all).first(i), &Port::batched)));
  }
  const std::span ports = std::span(shaped).subspan(input_count);

  ProgressLine progress(!world || world->rank() == 0);
  progress.show("compiling and running");
  const SteadyClock::time_point begun = SteadyClock::now();
  CompiledGraph compiled(runtime, graph, compile);
  const SteadyClock::time_point ready = SteadyClock::now();
  compiled.run(buffers_of<ConstBuffer>(inputs), buffers_of<Buffer>(outputs), sizes);
  const SteadyClock::time_point ended = SteadyClock::now();
  progress.clear();

  auto rows = nlohmann::ordered_json::array();
  std::string text;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const auto target = targets.find(port.name);
    const bool is_wanted = target != targets.end();
    rows.push_back({{"name", port.name}, {"type", name_of(port.type)}, {"shape", port.shape}});
    text += fmt::format("{}: {} {}, {}\n", port.name, name_of(port.type), describe(port.shape),
                        is_wanted ? "written to " + target->second : "not written");
    if (!is_wanted) continue;
    rows.back()["file"] = target->second;
    if (type_in_files(port.type) != port.type)
      outputs[i] = converted(outputs[i], type_in_files(port.type));
    npy::write(target->second, outputs[i]);
  }
  const double compile_ms = milliseconds(ready - begun);
  const double run_ms = milliseconds(ended - ready);
  if (options.json) {
    print_json_line({{"outputs", rows}, {"compile_ms", compile_ms}, {"run_ms", run_ms}});
  } else {
    fmt::print("{}compiled in {:.3f} ms, ran in {:.3f} ms\n", text, compile_ms, run_ms);
  }
  return 0;
}

}  // namespace plait
