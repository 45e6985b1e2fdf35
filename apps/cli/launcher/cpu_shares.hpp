#pragma once

#include <sched.h>

#include <vector>

namespace plait {

/// The cores that this process may run on. Hardware threads of one core count once.
int allowed_cores();

/// Divides the allowed CPUs among `ranks`, along the borders of packages, caches and cores. With
/// more ranks than CPUs, neighbouring ranks share one.
std::vector<cpu_set_t> share_cpus(int ranks);

}  // namespace plait
