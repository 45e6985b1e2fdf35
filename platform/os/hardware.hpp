#pragma once

// What this machine has, and how much of it this process may use. Nothing is cached.

#include <filesystem>
#include <string>
#include <vector>

#include "interfaces/device/device_profile.hpp"

namespace plait {

/// The caches are those of the first allowed CPU; a size that the system does not tell keeps its
/// default. A fractional quota is rounded down, to no less than one core. The quota is read as by
/// `cpu_quota(root)`.
DeviceProfile probe_hardware(const std::filesystem::path& root = "/");

/// False in a sandbox that hides it. hwloc then fails, and complains on standard error.
bool tells_cpu_layout();

/// The CPUs in the calling thread's affinity mask, in ascending order. Never empty.
std::vector<int> allowed_cpus();

/// The parts of the machine that hold a CPU, numbered alike in all its processes; -1 if not known.
struct CpuPlace {
  int package = -1;
  int numa_node = -1;
  int last_cache = -1;
  int core = -1;
};

/// By CPU number. Empty if the system does not tell. This takes milliseconds.
std::vector<CpuPlace> cpu_places();

/// The part of the machine that holds all of `cpus`, which ascend; or -1.
int common_part(const std::vector<int>& cpus, const std::vector<CpuPlace>& places,
                int CpuPlace::*part);

/// The processor's name, or else its architecture.
std::string cpu_model(const std::filesystem::path& root = "/");

}  // namespace plait
