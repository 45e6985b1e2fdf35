#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "components/collective_planner/algorithms/algorithms.hpp"
#include "interfaces/collective/topology.hpp"

namespace plait {

/// The algorithms that the user insists on, each as a name or a family. Empty means automatic.
struct Wishes {
  std::array<std::string, level_count> levels;
  /// Treat all ranks as one level.
  std::optional<std::string> flat;
  /// One name stood for all levels.
  bool is_bare = false;
};

/// The `ALGO` setting: `level0:mesh;level1:ring`, `flat:ring`, or just `ring` for every level; each
/// for all collectives, or as in `allreduce=ring/allgather=level1:ring` for one.
class AlgorithmSetting {
 public:
  /// Throws an error that quotes what is wrong.
  AlgorithmSetting(std::string_view text, const Algorithms& algorithms);

  /// Throws if a reduction is to use an algorithm that does not keep rank order.
  void require_rank_order(const Algorithms& algorithms) const;

  [[nodiscard]] const Wishes& wishes_for(Collective collective) const;

 private:
  Wishes general_;
  std::map<Collective, Wishes> particular_;
};

/// No algorithm answers to this, so the choice stays open; but as a wish it rules out flat plans.
inline constexpr std::string_view any_hierarchy = "ahc";

bool answers_to(const Algorithm& algorithm, std::string_view name);

}  // namespace plait
