#include "components/transport_manager/budget.hpp"

#include <algorithm>

#include "components/transport_manager/links/ring_layout.hpp"

namespace plait {
namespace {

/// In memory: large enough to hide a frame's fixed cost, and small enough that a segment is still
/// in the core's own cache when it is read for the second time. Over TCP, that cost is a system
/// call.
constexpr std::size_t best_memory_frame_bytes = std::size_t{64} << 10U;
constexpr std::size_t best_tcp_frame_bytes = std::size_t{256} << 10U;
/// Each link pins all its slots, which counts against `ulimit -l`.
constexpr std::size_t best_rdma_frame_bytes = std::size_t{64} << 10U;
constexpr std::size_t least_frame_bytes = 256;
/// Few ranks exchange messages with more peers over the network.
constexpr std::size_t most_message_peers = 64;

LinkShape fit(std::size_t bytes, std::size_t links, std::uint32_t frames, std::size_t best_bytes) {
  const std::size_t room = bytes / (std::max<std::size_t>(links, 1) * frames);
  return {.frame_bytes = std::clamp(room / least_frame_bytes * least_frame_bytes, least_frame_bytes,
                                    best_bytes),
          .frames = frames};
}

}  // namespace

LinkShape Budget::shape(Lane lane, LinkKind kind) const {
  LinkShape shape = shapes[static_cast<std::size_t>(lane)];
  if (is_network(kind)) shape.frames = Link::guaranteed_frames;
  return shape;
}

Budget divide_budget(const Topology& topology, std::size_t bytes) {
  // In sixteenths: 4 + 4 for collective rings, 1 + 1 for point-to-point rings, 1 for unmatched
  // messages, 3 for scratch, and 2 for page ends and executables. The heads of both lanes come out
  // of the collective rings' share.
  const std::size_t sixteenth = bytes / 16;
  const std::size_t local = is_network(topology.links[0]) ? 1 : topology.largest_server();
  const LinkKind slowest = topology.links[topology.server_count() > 1 ? 1 : 0];
  const std::size_t best = !is_network(slowest)       ? best_memory_frame_bytes
                           : slowest == LinkKind::tcp ? best_tcp_frame_bytes
                                                      : best_rdma_frame_bytes;
  const std::size_t message_peers =
      std::max(local, std::min<std::size_t>(topology.size(), most_message_peers));
  const std::size_t heads = std::min(lane_count * (local - 1) * sizeof(ring::Head), 4 * sixteenth);
  return {.shapes = {fit(4 * sixteenth - heads, local - 1, 8, best),
                     fit(sixteenth, message_peers, 5, best)},
          .scratch_bytes = 3 * sixteenth};
}

}  // namespace plait
