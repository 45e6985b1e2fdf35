// Rank tables and shapes.

#include <vector>

#include "components/topology_matcher/layout.hpp"
#include "tests/fuzz/refusal.hpp"
#include "tests/fuzz/targets.hpp"

namespace plait::fuzz {
namespace {

void check(const RankLayout& layout) {
  const int size = layout.size();
  require(size > 0, "a layout has a rank");
  std::vector<bool> seen(size);
  for (const Topology::SuperPod& pod : layout.super_pods) {
    require(!pod.empty(), "a super pod has a server");
    for (const Topology::Server& server : pod) {
      require(!server.empty(), "a server has a rank");
      for (const int rank : server) {
        require(rank >= 0 && rank < size && !seen[rank], "a layout has each rank once");
        seen[rank] = true;
      }
    }
  }
}

}  // namespace

void layouts(std::string_view bytes) {
  allow(ErrorKind::invalid_argument, [&] { check(parse_shape(bytes)); });
  allow(ErrorKind::invalid_argument, [&] { check(parse_rank_table(bytes)); });
}

}  // namespace plait::fuzz
