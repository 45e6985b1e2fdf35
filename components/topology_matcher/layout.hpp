#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "interfaces/collective/topology.hpp"

namespace plait {

/// Who is where, as the user says it.
struct RankLayout {
  std::vector<Topology::SuperPod> super_pods;
  /// Where rank 0 can be reached, as far as a rank table says: else empty, and 0.
  std::string root_host = {};
  std::uint16_t root_port = 0;

  [[nodiscard]] int size() const;
};

/// These throw an `invalid_argument` error that names the place and the cause.
/// `PxSxD`, `SxD` or `D`: super pods, servers in each, and ranks in each server.
RankLayout parse_shape(std::string_view text);
/// Super pods and servers come in the order of their lowest ranks, and the ranks of a server in
/// that of their `device_id`s, or in version 2.0 their `local_id`s.
RankLayout parse_rank_table(std::string_view json);

/// What a level of such links is taken to cost.
LevelCost default_cost(LinkKind kind);

}  // namespace plait
