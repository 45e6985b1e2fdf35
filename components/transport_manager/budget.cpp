#include "components/transport_manager/budget.hpp"

#include <algorithm>

namespace plait {
namespace {

/// Large enough to hide a frame's fixed cost, and small enough that a segment is still in the
/// core's own cache when it is read for the second time.
constexpr std::size_t best_frame_bytes = std::size_t{32} << 10U;
constexpr std::size_t least_frame_bytes = 256;

LinkShape fit(std::size_t bytes, std::size_t links, std::uint32_t frames) {
  const std::size_t room =
      bytes / (std::max<std::size_t>(links, 1) * frames) / least_frame_bytes * least_frame_bytes;
  return {.frame_bytes = std::clamp(room, least_frame_bytes, best_frame_bytes), .frames = frames};
}

}  // namespace

Budget divide_budget(const Topology& topology, std::size_t bytes) {
  // In sixteenths: 4 + 4 for collective rings, 1 + 1 for point-to-point rings, 1 for unmatched
  // messages, 3 for scratch, and 2 for headers, page ends and executables.
  const std::size_t sixteenth = bytes / 16;
  const auto neighbours = static_cast<std::size_t>(topology.largest_server());
  return {.shapes = {fit(4 * sixteenth, neighbours - 1, 8), fit(sixteenth, neighbours, 5)},
          .scratch_bytes = 3 * sixteenth};
}

}  // namespace plait
