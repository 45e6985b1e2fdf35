#pragma once

// What could not be checked when a graph was built, since it depends on the values of its names.

#include "interfaces/graph/formulas.hpp"
#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// Notes in the graph what its views and reshapes need. A pass calls it before it dissolves them.
void keep_conditions(Graph& graph);

/// All that sizes must meet for the graph's storages, aliases and collectives to fit.
class Conditions {
 public:
  /// Adds its own to `formulas`.
  Conditions(const Graph& graph, Formulas& formulas);

  /// The first that these registers do not meet, or null.
  [[nodiscard]] const std::string* unmet(std::span<const std::int64_t> registers) const;

 private:
  std::map<Formulas::Register, std::string> texts_;
};

}  // namespace plait::ir
