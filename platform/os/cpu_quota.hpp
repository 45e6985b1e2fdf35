#pragma once

#include <filesystem>
#include <optional>

namespace plait {

/// How many CPUs' worth of time the process may use: the tightest limit on its cgroup and the
/// ancestors that it can see, in version 1 or 2. `root` is the directory that holds `proc`.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace plait
