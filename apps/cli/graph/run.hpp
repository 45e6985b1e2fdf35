#pragma once

#include <string>
#include <vector>

#include "plait/graph.hpp"

namespace plait {

struct RunOptions {
  std::string graph;
  /// Each is NAME=FILE.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Each is NAME=VALUE.
  std::vector<std::string> sizes;
  CompileOptions compile;
  bool json = false;
};

/// `plait run`. Returns the exit code.
int run_graph(const RunOptions& options);

}  // namespace plait
