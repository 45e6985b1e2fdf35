#include "components/topology_matcher/whereabouts.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "platform/cpu_quota.hpp"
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

/// The part of the machine that holds all of `cpus`, or -1.
int common_part(const std::vector<int>& cpus, const std::vector<CpuPlace>& places,
                int CpuPlace::*part) {
  if (cpus.back() >= std::ssize(places)) return -1;
  const int first = places[cpus.front()].*part;
  return std::ranges::all_of(cpus, [&](int cpu) { return places[cpu].*part == first; }) ? first
                                                                                        : -1;
}

}  // namespace

void Locator::locate(const std::string& socket_directory, schema::Whereabouts::Builder into) {
  if (machine_.empty()) {
    places_ = cpu_places();
    machine_ = boot_id();
  }
  into.setMachine(machine_);
  const std::string container = machine_ + "/" + identity_of("/proc/self/ns/net");
  into.setContainer(container);
  // Memory is shared over Unix sockets. Abstract ones reach as far as the network namespace, and
  // files as far as their directory is mounted.
  into.setHost(socket_directory.empty() ? container
                                        : machine_ + "/" + identity_of(socket_directory));
  const std::vector<int> cpus = allowed_cpus();
  auto list = into.initCpus(cpus.size());
  for (unsigned i = 0; i < list.size(); ++i) list.set(i, cpus[i]);
  into.setCpuQuota(cpu_quota().value_or(0));
  into.setPackage(common_part(cpus, places_, &CpuPlace::package));
  into.setNumaNode(common_part(cpus, places_, &CpuPlace::numa_node));
  into.setLastCache(common_part(cpus, places_, &CpuPlace::last_cache));
}

}  // namespace plait
