#pragma once

#include <memory>
#include <vector>

#include "interfaces/collective/algorithm.hpp"

namespace plait {

using Algorithms = std::vector<std::shared_ptr<const Algorithm>>;

std::unique_ptr<Algorithm> make_mesh_two_shot();
std::unique_ptr<Algorithm> make_mesh_one_shot();
std::unique_ptr<Algorithm> make_ring();
std::unique_ptr<Algorithm> make_halving_doubling();
std::unique_ptr<Algorithm> make_nonuniform_ring();
std::unique_ptr<Algorithm> make_bruck();
std::unique_ptr<Algorithm> make_fast_double_ring();
std::unique_ptr<Algorithm> make_double_ring();
std::unique_ptr<Algorithm> make_pairwise();
std::unique_ptr<Algorithm> make_pipeline();
std::unique_ptr<Algorithm> make_socket_mesh();
std::unique_ptr<Algorithm> make_socket_chain();
std::unique_ptr<Algorithm> make_socket_spread();

/// Of two that are predicted to be equally fast, the planner takes the earlier.
inline Algorithms builtin_algorithms() {
  return {
      make_mesh_two_shot(),    make_mesh_one_shot(),   make_ring(),
      make_halving_doubling(), make_nonuniform_ring(), make_bruck(),
      make_fast_double_ring(), make_double_ring(),     make_pairwise(),
      make_pipeline(),         make_socket_mesh(),     make_socket_chain(),
      make_socket_spread(),
  };
}

}  // namespace plait
