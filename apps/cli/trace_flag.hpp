#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "apps/cli/flag_checks.hpp"

namespace plait {

/// `--trace FILE` sets PLAIT_TRACE, for this process and those that it starts, in any folder.
inline void add_trace_flag(CLI::App& command) {
  const auto set = [](const std::string& file) {
    ::setenv("PLAIT_TRACE", std::filesystem::absolute(file).c_str(), 1);
  };
  command.add_option_function<std::string>("--trace", set, "Write a trace for Perfetto or Chrome")
      ->type_name("FILE")
      ->check(refuse_empty);
}

/// A command that only describes something must not replace the last job's trace or recording.
inline void keep_records_unless_running(const CLI::App& app) {
  for (const CLI::App* command : app.get_subcommands()) {
    if (command->get_option_no_throw("--trace") == nullptr) ::unsetenv("PLAIT_TRACE");
    for (const char* name : {"info", "messages", "plan", "replay"}) {
      if (command->get_name() == name) ::unsetenv("PLAIT_RECORD");
    }
  }
}

}  // namespace plait
