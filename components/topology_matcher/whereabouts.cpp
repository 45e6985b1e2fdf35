#include "components/topology_matcher/whereabouts.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <fstream>
#include <string>

#include "platform/hardware.hpp"
#include "platform/system_error.hpp"

namespace plait {
namespace {

/// Unlike a host name, this is never shared by two machines, and always by containers of one.
std::string boot_id() {
  constexpr const char* path = "/proc/sys/kernel/random/boot_id";
  std::string id;
  if (!(std::ifstream(path) >> id)) throw_system_error(fmt::format("read {}", path));
  return id;
}

std::string identity_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) throw_system_error(fmt::format("look at {}", path));
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

}  // namespace

void locate(schema::Whereabouts::Builder into) {
  const std::string machine = boot_id();
  into.setMachine(machine);
  // Abstract Unix sockets, over which memory is shared, reach as far as the network namespace.
  into.setHost(machine + "/" + identity_of("/proc/self/ns/net"));
  const std::vector<int> cpus = allowed_cpus();
  auto list = into.initCpus(cpus.size());
  for (unsigned i = 0; i < list.size(); ++i) list.set(i, cpus[i]);
  into.setCpuQuota(cpu_quota().value_or(0));
}

}  // namespace plait
