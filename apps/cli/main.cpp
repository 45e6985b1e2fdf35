// The command line. CLI11 is slow to compile, so only this file and graph/flags.cpp include it;
// each command gets its options as a plain struct.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <exception>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "apps/cli/bench.hpp"
#include "apps/cli/failure.hpp"
#include "apps/cli/flag_checks.hpp"
#include "apps/cli/graph/flags.hpp"
#include "apps/cli/info.hpp"
#include "apps/cli/launch.hpp"
#include "apps/cli/measure/workload.hpp"
#include "apps/cli/parts/commands.hpp"
#include "apps/cli/plan.hpp"
#include "apps/cli/soak.hpp"
#include "apps/cli/trace_flag.hpp"
#include "apps/cli/tune.hpp"
#include "plait/error.hpp"
#include "plait/runtime.hpp"

namespace plait {
namespace {

/// The command as it was given, but for some options.
std::vector<std::string> arguments_without(const CLI::App& command,
                                           const std::set<std::string>& left_out) {
  std::vector<std::string> arguments{command.get_name()};
  for (const CLI::Option* option : command.get_options()) {
    if (left_out.contains(option->get_name())) continue;
    for (const std::string& value : option->results()) {
      if (option->get_expected_min() == 0) {
        arguments.push_back(option->get_name() + "=" + value);
        continue;
      }
      if (option->nonpositional()) arguments.push_back(option->get_name());
      arguments.push_back(value);
    }
  }
  return arguments;
}

CLI::App* add_launch(CLI::App& app, JobOrder& job) {
  CLI::App* command = app.add_subcommand("launch", "Run a program as the ranks of one job");
  command->add_option("--ranks", job.ranks, "How many ranks to start on this machine")
      ->required()
      ->transform(whole_number(1, most_local_ranks));
  command->add_flag("--pin", job.pin, "Give each rank its own share of the allowed CPUs");
  add_trace_flag(*command);
  // The program's words are taken as they are; as an option, "[a,b]" would become two.
  command->prefix_command();
  command->footer(
      "The program follows the options: plait launch --ranks N [--pin] -- PROGRAM [ARGS...]\n\n"
      "Each rank gets PLAIT_RANK, PLAIT_SIZE, PLAIT_ROOT, RANK, WORLD_SIZE and LOCAL_RANK, and\n"
      "rank 0 gets standard input. Signals are passed on. When a rank fails the rest are ended,\n"
      "and the exit code is that rank's, or 128 plus its signal. No process outlives the job.");
  return command;
}

std::pair<CLI::Option*, CLI::Option*> add_own_ranks(CLI::App& command, auto& options) {
  CLI::Option* ranks =
      command
          .add_option("--ranks", options.ranks,
                      "Start this many ranks here (default: join the launcher's job, or else 2)")
          ->transform(whole_number(1, most_local_ranks));
  CLI::Option* topology =
      command.add_option("--topology", options.topology,
                         "Start ranks here, as PxSxD: super pods, servers in each, ranks in each");
  topology->check(refuse_empty)->excludes(ranks);
  return {ranks, topology};
}

CLI::App* add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* command = app.add_subcommand("bench", "Check and time a collective at many sizes");
  command
      ->add_option("collective", options.collective,
                   fmt::format("{}, {}", fmt::join(collective_names, ", "), ring_exchange_name))
      ->required();
  const auto [ranks, topology] = add_own_ranks(*command, options);
  command
      ->add_option("--rank-table", options.rank_table,
                   "Start this file's ranks here; its addresses are not used")
      ->check(refuse_empty)
      ->excludes(ranks)
      ->excludes(topology);
  command->add_option("-b,--minbytes", options.min_bytes, "The first size, as in 4K (default: 16)");
  command->add_option("-e,--maxbytes", options.max_bytes, "The last size (default: 64M)");
  command->add_option("-f,--stepfactor", options.step_factor, "The ratio of one size to the last")
      ->capture_default_str()
      ->transform(whole_number(1));
  command->add_option("-n,--iters", options.iterations, "Timed calls per size (default: by time)")
      ->transform(whole_number(1));
  command->add_option("-w,--warmup_iters", options.warmup_iterations, "Untimed calls before them")
      ->capture_default_str()
      ->transform(whole_number(0));
  command->add_option("-d,--datatype", options.type, fmt::to_string(fmt::join(type_names, ", ")))
      ->capture_default_str();
  command->add_option("-o,--op", options.op, fmt::to_string(fmt::join(op_names, ", ")))
      ->capture_default_str();
  command->add_option("-r,--root", options.root, "The root rank")
      ->capture_default_str()
      ->transform(whole_number(0));
  command->add_option("--algo", options.communicator.algorithm,
                      "Override the choice of algorithm, as in level0:ring");
  command->add_option("--transport", options.communicator.transport,
                      "The kind of link, such as shm (default: auto)");
  command->add_flag("--compare", options.compare,
                    "Time the automatic choice too (default: if --algo names a plugin's)");
  command->add_option("--buffers", options.buffers, "From the heap, or from Plait's allocator")
      ->capture_default_str()
      ->check(CLI::IsMember({"private", "shared"}));
  add_trace_flag(*command);
  command->add_flag("--json", options.json, json_help);
  command->footer(
      "A size is that of the whole buffer, and the bandwidths are those of nccl-tests. A time is\n"
      "the median over batches of the slowest rank's mean. Any wrong value fails the command.");
  return command;
}

CLI::App* add_soak(CLI::App& app, SoakOptions& options) {
  CLI::App* command = app.add_subcommand("soak", "Make random calls and check every value");
  add_own_ranks(*command, options);
  command->add_option("--transport", options.communicator.transport,
                      "The kind of link, such as shm (default: auto)");
  command->add_option("--calls", options.calls, "How many calls each rank makes")
      ->capture_default_str()
      ->transform(whole_number(1));
  command->add_option("--seed", options.seed, "The same seed and ranks give the same calls")
      ->capture_default_str()
      ->transform(whole_number(0));
  add_trace_flag(*command);
  command->add_flag("--json", options.json, json_help);
  return command;
}

CLI::Validator cost_from(double least) {
  constexpr double most = 1e9;
  const auto check = [least](const std::string& text) -> std::string {
    double number = 0;
    if (CLI::detail::lexical_cast(text, number) && number >= least && number <= most) return {};
    return fmt::format("\"{}\" is not a number from {} to {}", text, least, double{most});
  };
  return {check, ""};
}

void add_level_costs(CLI::App& command, PlanOptions& options) {
  for (std::size_t level = 0; level < level_count; ++level) {
    const auto add = [&](const char* name, std::optional<double>& value, double least,
                         const char* help) {
      command.add_option(fmt::format("--level{}-{}", level, name), value, help)
          ->check(cost_from(least))
          ->group("Costs (default: shared memory on level 0, TCP above)");
    };
    PlanOptions::Level& costs = options.levels[level];
    add("latency-us", costs.latency_us, 0, "From a send to its receive");
    add("message-us", costs.message_us, 0, "A rank's own time for a message");
    add("bandwidth-gbs", costs.bandwidth_gbs, 1e-6, "Of one rank, in each direction");
  }
}

CLI::App* add_plan(CLI::App& app, PlanOptions& options) {
  CLI::App* command = app.add_subcommand("plan", "Show and verify how a collective would be done");
  const auto add = [&](const char* name, auto& value, const std::string& help) {
    return command->add_option(name, value, help)->capture_default_str();
  };
  add("collective", options.collective, fmt::to_string(fmt::join(collective_names, ", ")))
      ->required();
  CLI::Option* topology = add("--topology", options.topology,
                              "PxSxD: super pods, servers in each, ranks in each (default: 2)");
  topology->check(refuse_empty);
  add("--rank-table", options.rank_table, "A JSON rank table")
      ->check(refuse_empty)
      ->excludes(topology);
  add("--bytes", options.bytes, "The size of the whole buffer");
  add("--algo", options.algorithm, "Override the choice of algorithm, as in level1:NHR");
  add("-d,--dtype", options.type, fmt::to_string(fmt::join(type_names, ", ")));
  add("-o,--op", options.op, fmt::to_string(fmt::join(op_names, ", ")));
  add("-r,--root", options.root, "The root rank")->transform(whole_number(0));
  add("--deterministic", options.deterministic, "false, true or strict");
  add("--buffsize", options.buffer_mib, "A communicator's memory, in MiB")
      ->transform(whole_number(1));
  add("--rank", options.rank, "The rank whose steps are shown")->transform(whole_number(0));
  add("--export", options.export_path, "Write that rank's plan to this file, as JSON")
      ->check(refuse_empty);
  add("--svg", options.svg_path, "Draw the steps of all ranks into this file")->check(refuse_empty);
  command->add_flag("--in-place", options.in_place, "The input lies in the output");
  command->add_flag("--verify", options.verify, "Prove the plans of all ranks right");
  command->add_flag("--simulate", options.simulate, "Time the plans of all ranks, frame by frame");
  command->add_flag("--all", options.all, "List every step and every candidate");
  command->add_flag("--json", options.json, json_help);
  add_level_costs(*command, options);
  return command;
}

CLI::App* add_tune(CLI::App& app, TuneOptions& options) {
  CLI::App* command = app.add_subcommand("tune", "Find the best buckets for a model's gradients");
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command->add_option(name, value, help)->check(refuse_empty);
  };
  add("profile", options.profile, "A file of profiles, ours or HCCL's, or a tuning folder")
      ->required();
  add("--model", options.model, "Which of its models: a hash, or a number from 1");
  CLI::Option* latency = add("--latency-us", options.latency_us, "A bucket's fixed time");
  CLI::Option* bandwidth = add("--bandwidth-gbs", options.bandwidth_gbs, "The rate of its bytes");
  latency->check(cost_from(0))->needs(bandwidth);
  bandwidth->check(cost_from(1e-6))->needs(latency);
  CLI::Option* topology =
      add("--topology", options.topology, "Predict a bucket's time for PxSxD")->excludes(latency);
  CLI::Option* table = add("--rank-table", options.rank_table, "Predict it for this file's ranks")
                           ->excludes(latency, topology);
  add("--ranks", options.ranks,
      "Measure it on this many ranks here (default: on the launcher's job, or else on 2)")
      ->transform(whole_number(1, most_local_ranks))
      ->excludes(latency, topology, table);
  add("--transport", options.communicator.transport, "The kind of link to measure (default: auto)")
      ->excludes(latency, topology, table);
  command->add_flag("--json", options.json, json_help);
  return command;
}

/// The commands for parts of one's own.
struct PartCommands {
  explicit PartCommands(CLI::App& app)
      : check(app.add_subcommand("check", "Run the conformance suites of the plugins' parts")),
        messages(app.add_subcommand("messages", "Print a recording's bus messages as JSON")),
        replay(app.add_subcommand("replay", "Replay one component's side of a recording")) {
    check->add_flag("--all", all, "Check Plait's own parts too");
    for (CLI::App* command : {messages, replay})
      command->add_option("recording", recording, "A file from PLAIT_RECORD")->required();
    replay->add_option("component", component, "As in collective_planner")->required();
    for (CLI::App* command : {check, messages, replay})
      command->add_flag("--json", json, json_help);
  }

  CLI::App* check;
  CLI::App* messages;
  CLI::App* replay;
  std::string recording;
  std::string component;
  bool all = false;
  bool json = false;
};

std::vector<std::string> program_of(const CLI::App& launch, std::span<char*> after_mark) {
  std::vector<std::string> words = launch.remaining();
  if (!words.empty() && words.front().starts_with('-')) throw CLI::ExtrasError({words.front()});
  if (!words.empty() && !after_mark.empty()) words.emplace_back("--");
  words.insert(words.end(), after_mark.begin(), after_mark.end());
  if (words.empty()) {
    throw Error(ErrorKind::invalid_argument,
                "no program to launch; write plait launch --ranks N -- PROGRAM ARGS");
  }
  return words;
}

int run(std::span<char*> words) {
  CLI::App app("Plait runs collectives across ranks, and compiles tensor graphs.", "plait");
  app.set_version_flag("--version", fmt::format("plait {}", version()));
  app.require_subcommand(0, 1);

  JobOrder job;
  const CLI::App* launch = add_launch(app, job);
  BenchOptions bench_options;
  const CLI::App* bench = add_bench(app, bench_options);
  SoakOptions soak_options;
  const CLI::App* soak = add_soak(app, soak_options);
  PlanOptions plan_options;
  const CLI::App* plan = add_plan(app, plan_options);
  TuneOptions tune_options;
  const CLI::App* tune = add_tune(app, tune_options);
  const std::vector<GraphCommand> graph_commands = add_graph_commands(app);
  bool info_json = false;
  CLI::App* info = app.add_subcommand("info", "Describe this build and this machine");
  info->add_flag("--json", info_json, json_help);
  PartCommands parts(app);  // NOLINT(misc-const-correctness): parsing fills it in.
  std::vector<std::string> plugins;
  for (CLI::App* command :
       app.get_subcommands([&](CLI::App* one) { return one != parts.messages; })) {
    command->add_option("--plugin", plugins, "Load this shared object; once for each")
        ->allow_extra_args(false);
  }

  // What follows "--" belongs to the launched program, even if it is "--help" or "bench".
  auto mark = words.end();
  if (words.size() > 1 && words[1] == launch->get_name()) {
    mark = std::ranges::find(words, std::string_view("--"));
  }
  try {
    app.parse(static_cast<int>(mark - words.begin()), words.data());
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  }

  keep_trace_unless_running(app);
  use_plugins(plugins);
  if (*launch) {
    job.command = program_of(*launch, {mark == words.end() ? mark : mark + 1, words.end()});
    return run_launch(job);
  }
  if (*bench) {
    bench_options.rank_arguments =
        arguments_without(*bench, {"--ranks", "--topology", "--rank-table"});
    return run_bench(bench_options);
  }
  if (*soak) {
    soak_options.rank_arguments = arguments_without(*soak, {"--ranks", "--topology"});
    return run_soak(soak_options);
  }
  if (*plan) return run_plan(plan_options);
  if (*tune) {
    tune_options.rank_arguments = arguments_without(*tune, {"--ranks"});
    return run_tune(tune_options);
  }
  for (const GraphCommand& command : graph_commands) {
    if (*command.flags) return command.run();
  }
  if (*parts.check) return run_check(parts.all, parts.json);
  if (*parts.messages) return run_messages(parts.recording);
  if (*parts.replay) return run_replay(parts.recording, parts.component, parts.json);
  if (*info) return run_info(info_json);
  throw CLI::RequiredError("A command");
}

/// The ranks of `plait launch` have the same arguments and settings, so rank 0 speaks for them.
/// Ranks that were started one by one may each have a fault of their own.
int fail_for_argument(std::string_view message) {
  if (launched_rank().value_or("0") == "0" || !is_rank_of_own_launcher()) print_failure(message);
  return exit_bad_argument;
}

int fail(std::string_view message) {
  const auto rank = launched_rank();
  print_failure(rank ? fmt::format("rank {}: {}", *rank, message) : message);
  return exit_failed;
}

}  // namespace
}  // namespace plait

int main(int count, char** words) {
  using plait::fail;
  using plait::fail_for_argument;
  try {
    const int code = plait::run({words, static_cast<std::size_t>(count)});
    if (code == 0 && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
      return fail("cannot write to standard output");
    }
    return code;
  } catch (const CLI::ParseError& error) {
    return fail_for_argument(std::string(error.what()) + "; see --help");
  } catch (const plait::Error& error) {
    const bool refused = error.kind() == plait::ErrorKind::invalid_argument;
    return refused ? fail_for_argument(error.what()) : fail(error.what());
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}
