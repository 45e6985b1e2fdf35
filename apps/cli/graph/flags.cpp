// The flags of the commands for graphs.

#include "apps/cli/command.hpp"
#include "apps/cli/command_actors.hpp"
#include "apps/cli/flag_checks.hpp"
#include "apps/cli/graph/opt.hpp"
#include "apps/cli/graph/run.hpp"
#include "apps/cli/graph/tile.hpp"
#include "apps/cli/trace_flag.hpp"

namespace plait {
namespace {

void add_target(CLI::App& command, std::string& profile, std::string& strategy) {
  command
      .add_option("--profile", profile, "Whose buffers tiles must fit: host, ascend910b, ascend950")
      ->capture_default_str();
  command
      .add_option("--strategy", strategy,
                  "For elementwise tiles: host or reference (default: what suits the profile)")
      ->check(refuse_empty);
}

void add_compilation(CLI::App& command, std::string& graph, CompileOptions& options) {
  command.add_option("graph", graph, "A binary or JSON graph file")->required();
  add_target(command, options.profile, options.strategy);
  command.add_option("--threads", options.threads, "The most threads to use (default: all cores)")
      ->transform(whole_number(1));
  command.add_flag("--deterministic", options.deterministic, "Fix the order of atomic adds");
}

CLI::App* add_tile(CLI::App& app, TileOptions& options) {
  CLI::App* command = app.add_subcommand("tile", "Show how an operation is cut into tiles");
  command
      ->add_option("op", options.op,
                   "An elementwise operator such as add or xdivy; matmul; or with --axis, sum, "
                   "mean, min or max")
      ->required();
  command->add_option("shapes", options.shapes, "One for each input, as in 7x13x200 or scalar")
      ->required();
  command->add_option("-d,--dtype", options.types, "The inputs' type, or one each: fp32,fp32")
      ->capture_default_str();
  command->add_option("--axis", options.axis, "The axis that a reduction folds; -1 is the last")
      ->transform(whole_number(-8, 7));
  command->add_option("--cores", options.cores, "In place of the profile's")
      ->transform(whole_number(0));
  command->add_option("--buffer-bytes", options.buffer_bytes,
                      "One core's vector buffer (UB), in place of the profile's");
  add_target(*command, options.profile, options.strategy);
  command->add_flag("--json", options.json, json_help);
  return command;
}

CLI::App* add_run(CLI::App& app, RunOptions& options) {
  CLI::App* command = app.add_subcommand("run", "Compile a graph file and run it on .npy files");
  add_compilation(*command, options.graph, options.compile);
  command->add_option("--input", options.inputs, "NAME=FILE.npy, once for each input")
      ->allow_extra_args(false);
  command->add_option("--output", options.outputs, "NAME=FILE.npy, for each output that is wanted")
      ->allow_extra_args(false);
  command->add_option("--size", options.sizes, "NAME=VALUE, for a size that no input's shape tells")
      ->allow_extra_args(false);
  command->add_option("--device", options.compile.device, "cpu, cuda, reference or a plugin's")
      ->capture_default_str();
  command->add_flag("--allow-tf32", options.compile.allow_tf32,
                    "Let a GPU round the operands of large fp32 matmuls to tf32");
  add_trace_flag(*command);
  command->add_flag("--json", options.json, json_help);
  command->footer(
      "A bf16 port takes and gives float32 files, and a uint8 port also takes booleans. An output\n"
      "that accumulates starts from the --input of its name, or else from zeros.");
  return command;
}

CLI::App* add_opt(CLI::App& app, OptOptions& options) {
  CLI::App* command = app.add_subcommand("opt", "Run passes on a graph file, and check the result");
  add_compilation(*command, options.graph, options.compile);
  command->add_option("--passes", options.passes, "As in A,B; or none (default: all, see below)")
      ->check(refuse_empty);
  command->add_flag("--graphviz", options.graphviz, "Print Graphviz in place of text");
  command->add_option("--save", options.save, "Save the result; as JSON if the name ends in .json")
      ->check(refuse_empty);
  command->add_option("--dump", options.dump, "Write the graph after each pass into this folder")
      ->check(refuse_empty);
  command->add_option("--compare", options.compare, "auto skips what would take many seconds")
      ->capture_default_str()
      ->transform(one_of({"auto", "always", "never"}));
  command
      ->add_option("--size", options.sizes,
                   "NAME=VALUE (default: 5, 7 and so on to compare, and 1024 to predict)")
      ->allow_extra_args(false);
  command->add_option("--seed", options.seed, "Of the inputs for the comparison")
      ->capture_default_str()
      ->transform(whole_number(0));
  command->add_option("--timeline", options.timeline, "Draw a chip's predicted timeline as an SVG")
      ->check(refuse_empty);
  command
      ->add_option("--input", options.inputs,
                   "NAME=FILE.npy, for the prediction: its sizes, and the counts that it holds")
      ->allow_extra_args(false);
  command
      ->add_option("--trips", options.trips,
                   "Predict so many for a loop whose count no file tells (default: 1)")
      ->transform(whole_number(0));
  command->add_flag("--json", options.json, json_help);
  command->footer([] {
    return fmt::format(
        "The graph is interpreted before and after the passes, and a difference fails the "
        "command.\n"
        "With a chip's --profile, it also predicts each core's timeline from published rates.\n"
        "The default passes:\n  {}",
        fmt::join(ask_for_passes(), "\n  "));
  });
  return command;
}

}  // namespace

void add_graph_commands(CLI::App& app, std::vector<Command>& commands) {
  commands.push_back(command_of(app, add_tile, run_tile));
  commands.push_back(command_of(app, add_run, run_graph));
  commands.push_back(command_of(app, add_opt, run_opt));
}

}  // namespace plait
