#include "apps/cli/parts/commands.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <map>

#include "apps/cli/failure.hpp"
#include "apps/cli/json_line.hpp"
#include "apps/kit/conformance/conformance.hpp"
#include "apps/kit/replay.hpp"
#include "apps/library/parts.hpp"
#include "interfaces/host/current_error.hpp"
#include "platform/os/variables.hpp"

namespace plait {

void use_plugins(const std::vector<std::string>& paths) {
  if (paths.empty()) return;
  parts_for({.plugins = paths});
  std::string list = variable("PLAIT_PLUGINS").value_or("");
  for (const std::string& path : paths) {
    const std::string full = std::filesystem::canonical(path);
    if (full.find(':') != std::string::npos) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("the plugin's path \"{}\" has a colon; move or rename it", full));
    }
    list += (list.empty() ? "" : ":") + full;
  }
  ::setenv("PLAIT_PLUGINS", list.c_str(), 1);
}

int run_check(bool with_builtin_parts, const std::string& device, bool json) {
  kit::Checks checks = kit::conformance_checks({}, with_builtin_parts || !device.empty()
                                                       ? kit::Scope::all_parts
                                                       : kit::Scope::changed_parts);
  if (!device.empty()) {
    const std::string part = "device " + parts_for({}).devices().label(device).name;
    std::erase_if(checks, [&](const kit::Check& check) { return check.part != part; });
  }
  if (checks.empty()) {
    throw Error(ErrorKind::invalid_argument,
                "no plugin has a part to check; name one with --plugin, or give --all");
  }
  auto results = nlohmann::ordered_json::array();
  std::size_t failed = 0;
  std::map<std::string, std::string> skipped_parts;
  std::erase_if(checks, [&](const kit::Check& check) {
    const std::optional<std::string> obstacle = check.obstacle();
    if (!obstacle) return false;
    if (!device.empty()) throw Error(ErrorKind::system, *obstacle);
    if (skipped_parts.emplace(check.part, *obstacle).second && !json)
      fmt::print("{:<7}{}: {}\n", "skip", check.part, *obstacle);
    return true;
  });
  for (const kit::Check& check : checks) {
    std::optional<std::string> failure;
    try {
      check.run();
    } catch (...) {
      failure = current_error().what();
      ++failed;
    }
    results.push_back({{"part", check.part}, {"check", check.name}, {"passed", !failure}});
    if (failure) results.back()["failure"] = *failure;
    if (json) continue;
    fmt::print("{:<7}{}: {}\n", failure ? "FAILED" : "ok", check.part, check.name);
    if (failure) fmt::print("{:<7}{}\n", "", *failure);
    std::fflush(stdout);
  }
  if (json) {
    print_json_line({{"passed", checks.size() - failed},
                     {"failed", failed},
                     {"skipped", skipped_parts},
                     {"checks", results}});
  } else {
    fmt::print("{} passed, {} failed\n", checks.size() - failed, failed);
  }
  if (failed == 0) return 0;
  std::fflush(stdout);
  print_failure(fmt::format("{} of {} checks failed", failed, checks.size()));
  return exit_failed;
}

int run_messages(const std::string& recording) {
  fmt::print("{}", Recording::load(recording).json());
  return 0;
}

int run_replay(const std::string& recording, const std::string& component, bool json) {
  const kit::Replay replay = kit::replay(Recording::load(recording), component, parts_for({}));
  if (replay.compared == 0) {
    throw Error(
        ErrorKind::invalid_argument,
        fmt::format("\"{}\" has no answer of {} that can be replayed", recording, component));
  }
  if (json) {
    print_json_line({{"compared", replay.compared},
                     {"skipped", replay.skipped},
                     {"differences", replay.differences}});
  } else {
    for (const std::string& difference : replay.differences) fmt::print("{}\n", difference);
    fmt::print("answers compared: {}, requests skipped: {}, differences: {}\n", replay.compared,
               replay.skipped, replay.differences.size());
  }
  if (replay.differences.empty()) return 0;
  std::fflush(stdout);
  print_failure(fmt::format("{} does not answer as the recorded one did", component));
  return exit_failed;
}

}  // namespace plait
