#pragma once

#include <array>
#include <map>
#include <set>
#include <utility>

#include "components/collective_planner/recipe.hpp"

namespace plait {

/// Bounds the number of peers that the busiest rank of a recipe reaches over a network, without
/// planning any rank. So all ranks get the same number.
class NetworkPeers {
 public:
  /// For flat recipes, `topology` is the flattened one.
  explicit NetworkPeers(const Topology& topology);

  /// The recipes of one object must be for the same collective.
  int most_in(const Recipe& recipe);

 private:
  int most_in_a_group(const Recipe& recipe, int level);

  int ranks_;
  Extents extents_;
  /// The sizes that each level's groups have; none for a level that uses no network.
  std::array<std::set<int>, level_count> group_sizes_;
  std::map<std::pair<int, const Algorithm*>, int> known_;
};

}  // namespace plait
