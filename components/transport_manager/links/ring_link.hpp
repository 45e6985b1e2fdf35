#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "interfaces/collective/link_driver.hpp"
#include "interfaces/host/heap.hpp"
#include "platform/os/process_memory.hpp"
#include "platform/os/vital_sign.hpp"

namespace plait {

/// The other end of a ring link, as this one sees it.
struct RingPeer {
  std::shared_ptr<std::byte> ring;
  std::function<void()> ring_doorbell;
  /// Its shared heap, open for as long as `ring_doorbell` lives.
  int heap_file = -1;
  /// Null if it cannot die on its own.
  std::shared_ptr<const VitalSign> vital_sign = {};
  /// Its private memory. Either both ends have this, or neither.
  std::optional<ProcessMemory> memory = {};
};

/// The bytes of one end's ring, which must start out zeroed.
std::size_t ring_bytes(const LinkShape& shape);

/// A link through memory that both ends can write.
std::unique_ptr<Link> make_ring_link(const LinkShape& shape, std::shared_ptr<std::byte> own_ring,
                                     RingPeer peer, const Heap& heap);

}  // namespace plait
