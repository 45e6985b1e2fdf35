#include "apps/cli/launcher/cpu_shares.hpp"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>

#include <climits>
#include <memory>
#include <string>

#include "plait/error.hpp"
#include "platform/os/hardware.hpp"

namespace plait {
namespace {

using Hardware = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

void require(int result) {
  if (result < 0) throw Error(ErrorKind::system, "cannot read the layout of this machine's CPUs");
}

Hardware allowed_topology() {
  hwloc_topology_t created = nullptr;
  require(hwloc_topology_init(&created));
  Hardware topology(created, hwloc_topology_destroy);
  const std::vector<int> cpus = allowed_cpus();
  if (!tells_cpu_layout()) {
    // Each CPU is taken for a core.
    const std::string layout = "pu:" + std::to_string(cpus.back() + 1);
    require(hwloc_topology_set_synthetic(created, layout.c_str()));
  }
  require(hwloc_topology_load(created));
  const Bitmap allowed(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  for (const int cpu : cpus) require(hwloc_bitmap_set(allowed.get(), cpu));
  require(hwloc_topology_restrict(created, allowed.get(), HWLOC_RESTRICT_FLAG_REMOVE_CPULESS));
  return topology;
}

}  // namespace

int allowed_cores() {
  const Hardware topology = allowed_topology();
  const int depth = hwloc_get_type_or_below_depth(topology.get(), HWLOC_OBJ_CORE);
  return static_cast<int>(hwloc_get_nbobjs_by_depth(topology.get(), depth));
}

std::vector<cpu_set_t> share_cpus(int ranks) {
  const Hardware topology = allowed_topology();
  hwloc_obj_t root = hwloc_get_root_obj(topology.get());
  std::vector<hwloc_cpuset_t> sets(ranks);
  require(hwloc_distrib(topology.get(), &root, 1, sets.data(), ranks, INT_MAX, 0));

  std::vector<cpu_set_t> shares(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const Bitmap set(sets[rank], hwloc_bitmap_free);
    hwloc_cpuset_to_glibc_sched_affinity(topology.get(), set.get(), &shares[rank],
                                         sizeof(cpu_set_t));
  }
  return shares;
}

}  // namespace plait
