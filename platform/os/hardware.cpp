#include "platform/os/hardware.hpp"

#include <hwloc.h>
#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <memory>
#include <numeric>
#include <thread>

#include "platform/os/cpu_quota.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// Discovers packages, NUMA nodes, cores and caches only. Null on failure.
Topology load_topology() {
  Topology topology(nullptr, hwloc_topology_destroy);
  if (!tells_cpu_layout()) return topology;

  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) return topology;
  topology.reset(handle);
  // Not changing the binding rules out the x86 backend, which moves its caller to each CPU in turn.
  auto flags = HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED;
#if HWLOC_API_VERSION >= 0x00020800
  flags |= HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
           HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
  hwloc_topology_set_all_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_cache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_icache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(handle, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(handle, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  // Without groups, the NUMA nodes of one package would each seem to have all its CPUs.
  hwloc_topology_set_type_filter(handle, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  if (hwloc_topology_set_flags(handle, flags) != 0 || hwloc_topology_load(handle) != 0) {
    topology.reset();
  }
  return topology;
}

void read_caches(int cpu, DeviceProfile& profile) {
  const Topology topology = load_topology();
  if (!topology) return;
  for (hwloc_obj_t level = hwloc_get_pu_obj_by_os_index(topology.get(), cpu); level != nullptr;
       level = level->parent) {
    if (hwloc_obj_type_is_dcache(level->type) == 0 || level->attr->cache.size == 0) continue;
    const std::size_t bytes = level->attr->cache.size;
    const int sharing_cores = std::max(
        1, hwloc_get_nbobjs_inside_cpuset_by_type(topology.get(), level->cpuset, HWLOC_OBJ_CORE));
    if (level->type == HWLOC_OBJ_L1CACHE) profile.l1_bytes = bytes / sharing_cores;
    if (level->type == HWLOC_OBJ_L2CACHE) profile.l2_bytes = bytes / sharing_cores;
    if (level->type != HWLOC_OBJ_L1CACHE) profile.last_cache_bytes = bytes;
  }
}

}  // namespace

DeviceProfile probe_hardware(const fs::path& root) {
  const std::vector<int> cpus = allowed_cpus();
  const auto allowed = static_cast<double>(cpus.size());
  DeviceProfile profile;
  profile.cores = static_cast<int>(std::clamp(cpu_quota(root).value_or(allowed), 1.0, allowed));
  read_caches(cpus.front(), profile);
  return profile;
}

bool tells_cpu_layout() {
  std::error_code ignored;
  return fs::exists("/sys/devices/system/cpu/cpu0/topology", ignored);
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  // The kernel refuses a mask that is smaller than its own, whose size it does not tell.
  constexpr std::size_t most_sets = 1024;
  for (std::size_t sets = 1; sets <= most_sets; sets *= 2) {
    std::vector<cpu_set_t> mask(sets);
    const std::size_t bytes = sets * sizeof(cpu_set_t);
    if (sched_getaffinity(0, bytes, mask.data()) == 0) {
      for (int cpu = 0; cpu < static_cast<int>(sets * CPU_SETSIZE); ++cpu) {
        if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(cpu);
      }
      return cpus;
    }
    if (errno != EINVAL) break;
  }
  // A sandbox forbids the call.
  cpus.resize(std::max(1U, std::thread::hardware_concurrency()));
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

std::vector<CpuPlace> cpu_places() {
  std::vector<CpuPlace> places;
  const Topology topology = load_topology();
  if (!topology) return places;
  hwloc_obj_t cpu = nullptr;
  while ((cpu = hwloc_get_next_obj_by_type(topology.get(), HWLOC_OBJ_PU, cpu)) != nullptr) {
    if (cpu->os_index >= places.size()) places.resize(cpu->os_index + 1);
    CpuPlace& place = places[cpu->os_index];
    place.core = static_cast<int>(cpu->os_index);
    place.numa_node = hwloc_bitmap_first(cpu->nodeset);
    // A package, a cache or a core goes by the number of its first CPU.
    for (hwloc_obj_t part = cpu->parent; part != nullptr; part = part->parent) {
      const int number = hwloc_bitmap_first(part->cpuset);
      if (part->type == HWLOC_OBJ_PACKAGE) place.package = number;
      if (part->type == HWLOC_OBJ_CORE) place.core = number;
      if (hwloc_obj_type_is_dcache(part->type) != 0) place.last_cache = number;
    }
  }
  return places;
}

int common_part(const std::vector<int>& cpus, const std::vector<CpuPlace>& places,
                int CpuPlace::*part) {
  if (cpus.back() >= std::ssize(places)) return -1;
  const int first = places[cpus.front()].*part;
  return std::ranges::all_of(cpus, [&](int cpu) { return places[cpu].*part == first; }) ? first
                                                                                        : -1;
}

std::string cpu_model(const fs::path& root) {
  std::ifstream table(root / "proc/cpuinfo");
  for (std::string line; std::getline(table, line);) {
    if (!line.starts_with("model name")) continue;
    const auto first = line.find_first_not_of(" \t", line.find(':') + 1);
    if (first == std::string::npos) break;
    return line.substr(first, line.find_last_not_of(" \t") + 1 - first);
  }
  utsname system{};
  return uname(&system) == 0 ? system.machine : "unknown";
}

}  // namespace plait
