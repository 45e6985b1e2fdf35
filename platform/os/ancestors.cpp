#include "platform/os/ancestors.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

namespace plait {
namespace {

constexpr std::size_t most_ancestors = 64;

/// 0 if it has none, or is gone.
pid_t parent_of(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(5));
  }
  return 0;
}

}  // namespace

std::vector<Environment> environments_of_ancestors() {
  std::vector<Environment> environments;
  for (pid_t process = ::getppid(); process > 0 && environments.size() < most_ancestors;
       process = parent_of(process)) {
    std::ifstream entries(fmt::format("/proc/{}/environ", process));
    if (!entries) break;
    Environment& environment = environments.emplace_back();
    for (std::string entry; std::getline(entries, entry, '\0');) environment.insert(entry);
  }
  return environments;
}

}  // namespace plait
