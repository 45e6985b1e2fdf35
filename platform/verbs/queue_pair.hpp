#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "interfaces/collective/link_driver.hpp"
#include "platform/verbs/adapter.hpp"
#include "platform/verbs/completion_queue.hpp"

namespace plait::verbs {

/// What the other end needs to connect to a queue pair. It travels as it is.
struct QueuePairAddress {
  Gid gid{};
  std::uint32_t number = 0;
  std::uint32_t first_packet = 0;
  std::uint16_t lid = 0;
  std::uint8_t mtu = 0;  ///< An `ibv_mtu`.
  Fabric fabric = Fabric::infiniband;
};

/// An RDMA write with immediate data: it uses up one of the peer's receives, and completes at both
/// ends.
struct Write {
  std::uint64_t id = 0;
  std::span<const std::byte> source;  ///< Registered, and unchanged until the write completes.
  std::uint32_t local_key = 0;
  std::uint64_t remote_address = 0;
  std::uint32_t remote_key = 0;
  std::uint32_t immediate = 0;
  bool solicited = false;
};

/// One end of a reliable connection. One thread at a time uses it.
class QueuePair {
 public:
  /// Holds up to `depth` writes and `depth` receives, which all complete on `completions`.
  QueuePair(const Adapter& adapter, const CompletionQueue& completions, std::uint32_t depth);

  [[nodiscard]] const QueuePairAddress& address() const { return address_; }
  [[nodiscard]] ibv_qp* get() const { return pair_.get(); }
  /// How this end's packets would be addressed and marked.
  [[nodiscard]] ibv_ah_attr path_to(const QueuePairAddress& peer, QualityOfService quality) const;
  /// Throws if `peer` is not the address of a queue pair on the same kind of network.
  void connect(const QueuePairAddress& peer, QualityOfService quality);

  /// A receive with no buffer, for one of the peer's writes.
  void post_receive(std::uint64_t id);
  void post(const Write& write);

 private:
  const Adapter& adapter_;
  ibv_port_attr port_;
  Owned<ibv_qp> pair_;
  QueuePairAddress address_;
  std::uint32_t inline_bytes_ = 0;
};

/// Whether a failed completion means that the peer is dead or out of reach, not a fault here.
bool means_peer_is_gone(ibv_wc_status status);

}  // namespace plait::verbs
