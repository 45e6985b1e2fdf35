#include "apps/cli/graph/opt.hpp"

#include <fmt/format.h>

#include "apps/cli/command_actors.hpp"
#include "apps/cli/command_files.hpp"
#include "apps/cli/failure.hpp"
#include "apps/cli/graph/comparison.hpp"
#include "apps/cli/graph/opt_prediction.hpp"
#include "apps/cli/graph/port_arrays.hpp"
#include "apps/cli/json_line.hpp"
#include "apps/cli/progress_line.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "apps/library/parts.hpp"
#include "interfaces/host/text.hpp"
#include "platform/formats/weights_file.hpp"
#include "platform/os/file.hpp"

namespace plait {
namespace {

std::vector<std::string> passes_of(const std::string& list) {
  if (list.empty()) return ask_for_passes();
  const Registry parts = parts_for({});
  const std::string plain = lower_case(without_spaces(list));
  std::vector<std::string> passes;
  if (plain == "none") return passes;
  for (const std::string_view name : split(plain, ','))
    passes.push_back(parts.passes().label(name).name);
  return passes;
}

std::string picture_of(const Graph& graph, const OptOptions& options) {
  return options.graphviz ? graph.graphviz() : graph.text();
}

/// The graph as it was loaded, and then after each pass.
std::vector<std::filesystem::path> dump_paths(std::vector<std::string> stages,
                                              const OptOptions& options) {
  std::vector<std::filesystem::path> paths;
  if (options.dump.empty()) return paths;
  stages.insert(stages.begin(), "loaded");
  paths.reserve(stages.size());
  for (const std::string& stage : stages) {
    paths.push_back(
        std::filesystem::path(options.dump) /
        fmt::format("{:02}-{}.{}", paths.size(), stage, options.graphviz ? "dot" : "txt"));
  }
  return paths;
}

void prepare_outputs(const std::vector<std::string>& passes, const PortFiles& inputs,
                     bool has_weights, const OptOptions& options) {
  FileUses files = files_of_printing_command();
  files.reads("the graph", options.graph);
  files.reads("the weights", weights_path_of(options.graph));
  for (const auto& [name, path] : inputs) files.reads("the input " + name, path);
  std::vector<std::filesystem::path> paths = dump_paths(passes, options);
  for (const auto& path : paths) files.writes("--dump", path);
  if (!options.save.empty()) files.writes("--save", paths.emplace_back(options.save));
  if (!options.save.empty() && has_weights)
    files.writes("the weights of --save", paths.emplace_back(weights_path_of(options.save)));
  if (!options.timeline.empty()) files.writes("--timeline", paths.emplace_back(options.timeline));
  if (!options.dump.empty())
    naming_file("write", options.dump, [&] { std::filesystem::create_directories(options.dump); });
  for (const auto& path : paths) check_replaceable(path);
}

Graph run_passes(Graph graph, const std::vector<std::string>& passes, const OptOptions& options) {
  const Runtime runtime;
  CompileOptions step = options.compile;
  step.passes = passes;
  if (options.dump.empty()) return optimize(runtime, graph, step);
  const std::vector<std::filesystem::path> paths = dump_paths(passes, options);
  write_text_file(paths[0], picture_of(graph, options));
  for (std::size_t number = 0; const std::string& pass : passes) {
    step.passes = {pass};
    graph = optimize(runtime, graph, step);
    write_text_file(paths[++number], picture_of(graph, options));
  }
  return passes.empty() ? optimize(runtime, graph, step) : graph;
}

}  // namespace

int run_opt(const OptOptions& options) {
  const std::vector<std::string> passes = passes_of(options.passes);
  const Graph before = detail::load_graph(options.graph, parts_for({}).all_operators());
  OptPrediction prediction(before, options);
  const bool has_weights = needs_weights_file(detail::Access::state(before).graph());
  prepare_outputs(passes, prediction.files(), has_weights, options);
  ProgressLine progress;
  progress.show("running the passes");
  const Graph after = run_passes(before, passes, options);
  progress.show("predicting");
  prediction.predict(after);
  progress.show("comparing values");
  const Comparison values = options.compare == "never" ? Comparison{.skipped = "--compare is never"}
                                                       : compare_values(before, after, options.seed,
                                                                        options.compare == "always",
                                                                        sizes_given(options.sizes));
  progress.clear();
  if (!options.save.empty() && values.wrong == 0)
    after.save(options.save, {.weights_file = has_weights});

  if (options.json) {
    nlohmann::ordered_json report{
        {"passes", passes},
        {"operations", detail::Access::state(after).graph().operations.size()},
        {"compared", values.compared},
        {"wrong", values.wrong}};
    if (!values.skipped.empty()) report["skipped"] = values.skipped;
    prediction.add_to(report);
    report["graph"] = picture_of(after, options);
    print_json_line(report);
  } else {
    fmt::print("{}", picture_of(after, options));
    // After the graph on a terminal, and out of the way of a pipe to Graphviz.
    std::fflush(stdout);
    if (!values.skipped.empty()) {
      fmt::print(stderr, "values not compared: {}\n", values.skipped);
    } else if (values.wrong == 0) {
      fmt::print(stderr, "all {} values agree with the interpreter's\n", values.compared);
    }
    fmt::print(stderr, "{}", prediction.text());
  }
  if (values.wrong == 0) return 0;
  print_failure(fmt::format("the passes changed {} of {} values: {}", values.wrong, values.compared,
                            values.first_wrong));
  return exit_failed;
}

}  // namespace plait
