// The flags of the commands that list and test parts.

#include "apps/cli/command.hpp"
#include "apps/cli/flag_checks.hpp"
#include "apps/cli/parts/commands.hpp"
#include "apps/cli/parts/info.hpp"
#include "interfaces/collective/limits.hpp"

namespace plait {
namespace {

struct PartOptions {
  std::string recording;
  std::string component;
  std::string device;
  int ranks = 0;
  bool all = false;
  bool json = false;
};

}  // namespace

void add_part_commands(CLI::App& app, std::vector<Command>& commands) {
  const auto options = std::make_shared<PartOptions>();
  CLI::App* info = app.add_subcommand("info", "Describe this build and this machine");
  CLI::App* check = app.add_subcommand("check", "Run the conformance suites of the plugins' parts");
  CLI::App* messages = app.add_subcommand("messages", "Print a recording's bus messages as JSON");
  CLI::App* replay = app.add_subcommand("replay", "Replay one component's side of a recording");
  info->add_option("--ranks", options->ranks, "Show where launch --pin would put so many ranks")
      ->transform(whole_number(1, most_ranks));
  CLI::Option* all = check->add_flag("--all", options->all, "Check Plait's own parts too");
  check->add_option("--device", options->device, "Check only this device, such as cuda")
      ->check(refuse_empty)
      ->excludes(all);
  for (CLI::App* command : {messages, replay})
    command->add_option("recording", options->recording, "A file from PLAIT_RECORD")->required();
  replay->add_option("component", options->component, "As in collective_planner")->required();
  for (CLI::App* command : {info, check, messages, replay})
    command->add_flag("--json", options->json, json_help);

  commands.push_back({info, [options] { return run_info(options->ranks, options->json); }});
  commands.push_back(
      {check, [options] { return run_check(options->all, options->device, options->json); }});
  commands.push_back({messages, [options] { return run_messages(options->recording); }});
  commands.push_back({replay, [options] {
                        return run_replay(options->recording, options->component, options->json);
                      }});
}

}  // namespace plait
