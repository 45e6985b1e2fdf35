#pragma once

#include <vector>

namespace plait {

/// Ascending.
using Cpus = std::vector<int>;

/// The cores that this process may run on. Hardware threads of one core count once.
int allowed_cores();

/// The allowed CPUs; but all of them if hwloc is told of another machine, as by `HWLOC_SYNTHETIC`.
Cpus described_cpus();

/// Divides `cpus` among `ranks`, along the borders of sockets, NUMA nodes, caches and cores.
///
/// With at least as many ranks as nodes, each rank lies within one node; with fewer, a rank may get
/// several whole nodes. With more ranks than CPUs, neighbouring ranks share one.
std::vector<Cpus> share_cpus(const Cpus& cpus, int ranks);

}  // namespace plait
