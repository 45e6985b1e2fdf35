// The command line: parses it, runs the command that it names, and reports a failure.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <exception>
#include <span>
#include <string>
#include <vector>

#include "apps/cli/command.hpp"
#include "apps/cli/command_files.hpp"
#include "apps/cli/failure.hpp"
#include "apps/cli/flag_checks.hpp"
#include "apps/cli/launcher/launch.hpp"
#include "apps/cli/parts/commands.hpp"
#include "apps/cli/trace_flag.hpp"
#include "plait/error.hpp"
#include "plait/runtime.hpp"
#include "platform/os/file.hpp"

namespace plait {
namespace {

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

/// `run`, `opt` and `tune` have further files, which they check once they know them.
void check_files_of(const CLI::App& command) {
  const auto path_of = [&](const char* name) {
    const CLI::Option* option = command.get_option_no_throw(name);
    return option != nullptr && option->count() > 0 ? option->as<std::string>() : "";
  };
  FileUses files = files_of_printing_command();
  files.reads("the rank table", path_of("--rank-table"));
  files.reads("the recording", path_of("recording"));
  for (const char* flag : {"--svg", "--export", "--output_file"}) {
    if (path_of(flag).empty()) continue;
    files.writes(flag, path_of(flag));
    check_replaceable(path_of(flag));
  }
}

int run(std::span<char*> words) {
  CLI::App app("Plait runs collectives across ranks, and compiles tensor graphs.", "plait");
  app.set_version_flag("--version", fmt::format("plait {}", version()));
  app.require_subcommand(0, 1);

  JobOrder job;
  const CLI::App* launch = add_launch(app, job);
  std::vector<Command> commands;
  add_collective_commands(app, commands);
  add_graph_commands(app, commands);
  add_part_commands(app, commands);
  std::vector<std::string> plugins;
  for (CLI::App* command :
       app.get_subcommands([](CLI::App* one) { return one->get_name() != "messages"; })) {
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

  keep_records_unless_running(app);
  use_plugins(plugins);
  if (*launch) {
    job.command = program_of(*launch, {mark == words.end() ? mark : mark + 1, words.end()});
    return run_launch(job);
  }
  for (const Command& command : commands) {
    if (!*command.flags) continue;
    check_files_of(*command.flags);
    return command.run();
  }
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
    // Each rank of `plait run` may have files of its own.
    if (refused && count > 1 && words[1] != std::string_view("run"))
      return fail_for_argument(error.what());
    fail(error.what());
    return refused ? plait::exit_bad_argument : plait::exit_failed;
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}
