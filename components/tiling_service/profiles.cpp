#include "components/tiling_service/profiles.hpp"

#include <fmt/format.h>

#include "interfaces/host/text.hpp"

namespace plait {
namespace {

constexpr std::int64_t kib = 1024;

ChipProfile chip(const char* name, int vector_cores, int cube_cores, std::int64_t ub,
                 std::int64_t l0c) {
  return {name, vector_cores, cube_cores, {0, ub, 512 * kib, 64 * kib, 64 * kib, l0c, ub}};
}

ChipProfile of_host(const DeviceProfile& host) {
  ChipProfile profile{.name = "host",
                      .vector_cores = host.cores,
                      .cube_cores = host.cores,
                      .l1_cache_bytes = static_cast<std::int64_t>(host.l1_bytes),
                      .l2_cache_bytes = static_cast<std::int64_t>(host.l2_bytes)};
  // Scratch is ordinary memory, so this only stops a tile that makes no sense.
  profile.capacity.fill(64 * kib * kib);
  return profile;
}

/// What does not fit into a block's registers and shared memory goes to global memory.
ChipProfile of_gpu() {
  ChipProfile profile{.name = "cuda", .vector_cores = 256, .cube_cores = 128};
  profile.capacity.fill(64 * kib * kib);
  return profile;
}

}  // namespace

ChipProfile find_profile(const std::string& name, const DeviceProfile& host) {
  std::vector<std::string> names;
  for (const ChipProfile& profile :
       {of_host(host), chip("ascend910b", 48, 24, 192 * kib, 128 * kib),
        chip("ascend950", 56, 28, 248 * kib, 256 * kib), of_gpu()}) {
    if (is_word(name, profile.name)) return profile;
    names.push_back(profile.name);
  }
  ir::refuse(fmt::format("unknown profile \"{}\"; choose from {}", name, fmt::join(names, ", ")));
}

}  // namespace plait
