#pragma once

#include <cstddef>

namespace plait {

/// The sizes that plans are cut to.
struct DeviceProfile {
  int cores = 1;  ///< That this process may keep busy: its affinity mask, cut to its CPU quota.
  std::size_t l1_bytes = std::size_t{32} << 10U;          ///< Data cache of one core.
  std::size_t l2_bytes = std::size_t{512} << 10U;         ///< Of one core.
  std::size_t last_cache_bytes = std::size_t{16} << 20U;  ///< Of one instance of the last level.
};

}  // namespace plait
