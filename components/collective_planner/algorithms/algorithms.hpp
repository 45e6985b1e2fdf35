#pragma once

#include <memory>
#include <vector>

#include "interfaces/algorithm.hpp"

namespace plait {

using Algorithms = std::vector<std::shared_ptr<const Algorithm>>;

std::unique_ptr<Algorithm> make_mesh_two_shot();
std::unique_ptr<Algorithm> make_mesh_one_shot();
std::unique_ptr<Algorithm> make_ring();

/// Of two that are predicted to be equally fast, the planner takes the earlier.
inline Algorithms builtin_algorithms() {
  return {
      make_mesh_two_shot(),
      make_mesh_one_shot(),
      make_ring(),
  };
}

}  // namespace plait
