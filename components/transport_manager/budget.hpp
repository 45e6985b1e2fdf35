#pragma once

#include <array>
#include <cstddef>

#include "interfaces/collective/link_driver.hpp"
#include "interfaces/collective/topology.hpp"

namespace plait {

/// How a communicator spends its memory. It follows from what all ranks have agreed on.
struct Budget {
  std::array<LinkShape, lane_count> shapes;
  std::size_t scratch_bytes = 0;

  [[nodiscard]] LinkShape shape(Lane lane, LinkKind kind = LinkKind::shared_memory) const;
};

/// Slots shrink as peers grow, so that with every link open, the rings that a rank writes, those
/// that it reads, its scratch and its unmatched messages together stay within `bytes`. That
/// holds for up to 32 ranks on a host for each MiB; beyond, the slots can shrink no more.
/// TCP links take only what their frames need, and a plan with many such peers has small segments.
Budget divide_budget(const Topology& topology, std::size_t bytes);

}  // namespace plait
