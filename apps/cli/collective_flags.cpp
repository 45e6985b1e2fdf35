// The flags of the commands for collectives.

#include <fmt/format.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "apps/cli/bench/bench.hpp"
#include "apps/cli/bench/benched_calls.hpp"
#include "apps/cli/bench/nccl_flags.hpp"
#include "apps/cli/command.hpp"
#include "apps/cli/flag_checks.hpp"
#include "apps/cli/launcher/job.hpp"
#include "apps/cli/plan/plan.hpp"
#include "apps/cli/soak/soak.hpp"
#include "apps/cli/trace_flag.hpp"
#include "apps/cli/tune/tune.hpp"

namespace plait {
namespace {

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
                   fmt::format("{}, {}, {}; or a program of nccl-tests, as in alltoall_perf",
                               fmt::join(collective_names, ", "), ring_exchange_name,
                               BenchedCalls::hypercube_name))
      ->capture_default_str();
  const auto [ranks, topology] = add_own_ranks(*command, options);
  command
      ->add_option("--rank-table", options.rank_table,
                   "Start this file's ranks here; its addresses are not used")
      ->check(refuse_empty)
      ->excludes(ranks)
      ->excludes(topology);
  command->add_option("--algo", options.communicator.algorithm,
                      "Override the choice of algorithm, as in level0:ring");
  command->add_option("--transport", options.communicator.transport,
                      "The kind of link, such as shm (default: auto)");
  command->add_flag("--compare", options.compare,
                    "Time the automatic choice too (default: if --algo names a plugin's)");
  CLI::Option* buffers =
      command->add_option("--buffers", options.buffers, "From the heap, or from Plait's allocator")
          ->capture_default_str()
          ->transform(one_of({"private", "shared"}));
  command->add_option("--device", options.device, "Keep the buffers in this device's memory")
      ->check(refuse_empty)
      ->excludes(buffers);
  add_trace_flag(*command);
  command->add_flag("--json", options.json, json_help);
  add_nccl_flags(*command, options);
  command->footer(
      "A size is that of the whole buffer, and the bandwidths are those of nccl-tests. A time is\n"
      "the median over batches of the mean of a call. Any wrong value fails the command.");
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
  command
      .add_option("--socket-bandwidth-gbs", options.socket_bandwidth_gbs,
                  "Between a server's sockets, for all its ranks together")
      ->check(cost_from(1e-6))
      ->group("Costs (default: shared memory on level 0, TCP above)");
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
  add("--sockets", options.sockets, "The sockets or NUMA nodes of each server")
      ->transform(whole_number(1));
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

/// The command as it was given, but for the options that would have it start ranks.
std::vector<std::string> rank_arguments_of(const CLI::App& command) {
  const std::set<std::string> left_out{"--ranks", "--topology", "--rank-table", "--nthreads",
                                       "--ngpus"};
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

/// A command that may start copies of itself as its ranks.
template <class Options>
Command command_with_ranks(CLI::App& app, CLI::App* (*add)(CLI::App&, Options&),
                           int (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  const CLI::App* flags = add(app, *options);
  return {flags, [options, flags, run] {
            options->rank_arguments = rank_arguments_of(*flags);
            return run(*options);
          }};
}

}  // namespace

void add_collective_commands(CLI::App& app, std::vector<Command>& commands) {
  commands.push_back(command_with_ranks(app, add_bench, run_bench));
  commands.push_back(command_with_ranks(app, add_soak, run_soak));
  commands.push_back(command_of(app, add_plan, run_plan));
  commands.push_back(command_with_ranks(app, add_tune, run_tune));
}

}  // namespace plait
