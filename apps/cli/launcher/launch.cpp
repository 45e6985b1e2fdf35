#include "apps/cli/launcher/launch.hpp"

#include <unistd.h>

#include "apps/cli/command_files.hpp"
#include "apps/cli/failure.hpp"
#include "interfaces/host/text.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

/// As `execvp` finds it.
std::filesystem::path path_of_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const std::string folders = variable("PATH").value_or("/bin:/usr/bin");
  for (const std::string_view folder : split(folders, ':')) {
    std::filesystem::path path = std::filesystem::path(folder) / name;
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  return name;
}

/// Any argument may name an input, also as in `--config=FILE`.
void check_files_of_job(const JobOrder& job) {
  FileUses files = files_of_environment(job.ranks);
  files.reads("the program", path_of_program(job.command.front()));
  files.reads("the standard input", "/dev/stdin");
  for (const std::string& word : std::span(job.command).subspan(1)) {
    files.reads("the program's argument", word);
    if (const std::size_t mark = word.find('='); mark != std::string::npos)
      files.reads("the program's argument", word.substr(mark + 1));
  }
}

}  // namespace

int run_launch(const JobOrder& job) {
  check_files_of_job(job);
  const JobEnd end = run_job(job);
  if (end.exit_code() != 0) print_failure(describe(end, job));
  return end.exit_code();
}

}  // namespace plait
