#pragma once

#include <algorithm>
#include <cstddef>

#include "interfaces/device/device_profile.hpp"

namespace plait {

/// How a call moves its data, by the bytes of all the buffers that it touches on one rank.
struct CachePolicy {
  /// Stores go around the caches.
  std::size_t streams_from;
  /// The next segment is read while this one waits for a peer.
  std::size_t prefetches_from;
  /// Peers copy runs straight out of this rank's memory. They do so through the caches.
  std::size_t offers_runs_below;
  /// Also those that this rank could write into a link at no cost to its other work.
  bool offers_cheap_runs;
};

/// Where cores are close, reading a peer's frame is faster than the kernel's copy with its pinning
/// of pages, and the last cache needs no help. Where they are not, only a core's own cache counts.
inline CachePolicy cache_policy_of(const DeviceProfile& profile) {
  const std::size_t last = profile.last_cache_bytes;
  if (!profile.has_distant_last_cache) return {last, last, last / 2, false};
  const std::size_t near = std::min(3 * profile.l2_bytes, last);
  return {near, near / 4, near, true};
}

}  // namespace plait
