#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "interfaces/collective/topology.hpp"

namespace plait {

class RuntimeCore;

/// Who is where, as the user says it, and what a rank table says of rank 0.
struct GivenLayout {
  std::vector<Topology::SuperPod> super_pods;
  std::string root_host;
  std::uint16_t root_port;
};

GivenLayout read_rank_table(RuntimeCore& runtime, const std::string& path);
/// A shape such as `2x4`, or else the path of a rank table.
GivenLayout read_shape_or_table(RuntimeCore& runtime, const std::string& text);

/// The same servers with only `members`, who are numbered anew by their place in that list.
std::vector<Topology::SuperPod> restrict_layout(const std::vector<Topology::SuperPod>& layout,
                                                const std::vector<int>& members);

}  // namespace plait
