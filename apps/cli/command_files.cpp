#include "apps/cli/command_files.hpp"

#include "bus/recording/recording_path.hpp"
#include "interfaces/host/text.hpp"
#include "platform/os/variables.hpp"

namespace plait {

FileUses files_of_environment(int launched_ranks) {
  FileUses files;
  files.reads("the program", "/proc/self/exe");
  const std::string plugins = variable("PLAIT_PLUGINS").value_or("");
  for (const std::string_view plugin : split(plugins, ':')) files.reads("the plugin", plugin);
  for (const char* name : {"PLAIT_TOPOLOGY", "RANK_TABLE_FILE"}) {
    if (const auto path = variable(name)) files.reads("the rank table", *path);
  }
  if (const auto path = variable("PLAIT_TRACE")) files.writes("the trace", *path);
  if (const auto name = variable("PLAIT_RECORD")) {
    if (launched_ranks == 0) files.writes("the recording", own_recording_path());
    for (int rank = 0; rank < launched_ranks; ++rank)
      files.writes("the recording", recording_path(*name, rank, launched_ranks));
  }
  return files;
}

FileUses files_of_printing_command() {
  FileUses files = files_of_environment();
  if (std::error_code closed; std::filesystem::exists("/dev/stdout", closed))
    files.writes("the printed output", "/dev/stdout");
  return files;
}

}  // namespace plait
