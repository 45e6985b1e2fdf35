#pragma once

#include <string>

#include "plait/graph.hpp"

namespace plait {

struct OptOptions {
  std::string graph;
  /// With commas between them; empty for the default ones.
  std::string passes;
  /// For the comparison. Each is NAME=VALUE.
  std::vector<std::string> sizes;
  CompileOptions compile;
  bool graphviz = false;
  std::string save;
  std::string dump;
  std::string compare = "auto";
  int seed = 1;
  bool json = false;
};

/// `plait opt`. Returns the exit code.
int run_opt(const OptOptions& options);

}  // namespace plait
