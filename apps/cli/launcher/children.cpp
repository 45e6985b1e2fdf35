#include "apps/cli/launcher/children.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace plait {
namespace {

/// 0 if the process is gone.
pid_t parent_of(const std::filesystem::path& process) {
  // The file reads "id (name) state parent ...", and the name may hold any character.
  std::string text;
  std::getline(std::ifstream(process / "stat"), text, '\0');
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  fields >> state >> parent;
  return parent;
}

}  // namespace

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<pid_t> list_children() {
  std::vector<pid_t> children;
  siginfo_t unused{};
  if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0) return children;

  // Not every kernel has /proc/PID/task/TID/children.
  const pid_t self = getpid();
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end;
       entry.increment(error)) {
    const auto id = static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    if (id > 0 && parent_of(entry->path()) == self) children.push_back(id);
  }
  return children;
}

void kill_descendants(std::span<const pid_t> spared) {
  for (;;) {
    std::vector<pid_t> killed;
    for (const pid_t child : list_children()) {
      if (std::ranges::count(spared, child) == 0 && kill(child, SIGKILL) == 0) {
        killed.push_back(child);
      }
    }
    if (killed.empty()) return;
    for (const pid_t child : killed) waitpid(child, nullptr, 0);
  }
}

}  // namespace plait
