#include "components/topology_matcher/whereabouts.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <fstream>
#include <string>

#include "platform/net/addresses.hpp"
#include "platform/os/cpu_quota.hpp"
#include "platform/os/random.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

struct stat status_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) throw_system_error(fmt::format("look at {}", path));
  return status;
}

std::string identity_of(const std::string& path) {
  const struct stat status = status_of(path);
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

/// Unlike a host name, this is never shared by two machines or sandboxes.
std::string machine_identity() {
  // All containers of a machine have this.
  if (std::string id; std::ifstream("/proc/sys/kernel/random/boot_id") >> id) return id;
  // A sandbox such as gVisor may not. The nanosecond at which it mounted /proc is as much its own.
  const timespec mounted = status_of("/proc").st_ctim;
  // A coarser time could be another's too. It is safe to take each runtime for a machine.
  if (mounted.tv_nsec == 0) return random_hex(16);
  // Sandboxes that are restored from one snapshot differ only in their addresses.
  return fmt::format("{}.{:09}/{}", mounted.tv_sec, mounted.tv_nsec, default_address());
}

/// Empty where namespaces have no lasting number. Older gVisors make one up at each look.
std::string network_namespace() {
  constexpr const char* path = "/proc/self/ns/net";
  const std::string identity = identity_of(path);
  return identity == identity_of(path) ? identity : "";
}

}  // namespace

void Locator::locate(const std::string& socket_directory, schema::Whereabouts::Builder into) {
  if (machine_.empty()) {
    places_ = cpu_places();
    machine_ = machine_identity();
  }
  into.setMachine(machine_);
  const std::string container = machine_ + "/" + network_namespace();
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
