#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "interfaces/graph/graph.hpp"
#include "interfaces/graph/tiling.hpp"

namespace plait {

struct PassContext {
  const ChipProfile& profile;
  bool deterministic = false;
  /// The answers to the pass's questions.
  std::span<const Tiling> tilings = {};
};

/// A step of the compiler. It never changes what a graph computes, and gets only graphs that pass
/// `ir::check`. Each function refuses by throwing, and all but `run` may be null.
struct Pass {
  std::string_view name;
  void (*pre_check)(const ir::Graph&) = nullptr;
  /// For the tiling service.
  std::vector<TilingQuestion> (*questions)(const ir::Graph&) = nullptr;
  void (*run)(ir::Graph&, const PassContext&) = nullptr;
  void (*post_check)(const ir::Graph&) = nullptr;
};

}  // namespace plait
