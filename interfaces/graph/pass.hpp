#pragma once

#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "interfaces/graph/graph.hpp"
#include "interfaces/graph/tiling.hpp"
#include "plait/tuning.hpp"

namespace plait {

struct GroupFacts {
  int size = 0;
  bool uses_network = false;
};

/// What the passes for collectives go by. A split comes from the first of three that gives one.
struct FusionSettings {
  std::vector<double> percentages = {};
  Split indices = {};
  /// By group.
  std::map<std::string, Split> tuned = {};
  std::uint64_t broadcast_bytes = UINT64_MAX;
  bool is_tuning = false;
  /// Of those that were given.
  std::map<std::string, GroupFacts> groups = {};
};

struct PassContext {
  const ChipProfile& profile;
  bool deterministic = false;
  /// The answers to the pass's questions.
  std::span<const Tiling> tilings = {};
  FusionSettings fusion = {};
};

/// A step of the compiler. Outside tuning mode it never changes what a graph computes. It gets only
/// graphs that pass `ir::check`. Each function refuses by throwing, and all but `run` may be null.
struct Pass {
  std::string_view name;
  void (*pre_check)(const ir::Graph&) = nullptr;
  /// For the tiling service.
  std::vector<TilingQuestion> (*questions)(const ir::Graph&) = nullptr;
  void (*run)(ir::Graph&, const PassContext&) = nullptr;
  void (*post_check)(const ir::Graph&) = nullptr;
  /// Of one that is added: the default pass that it follows. With none, it runs only by name.
  std::string_view after = {};
};

}  // namespace plait
