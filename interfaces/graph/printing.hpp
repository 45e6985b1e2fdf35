#pragma once

#include <string>

#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// The ports, and then a line for each operation, as in `s5 = add(s3, s4) : fp32 8x64 ub`. Bodies
/// are indented.
std::string to_text(const Graph& graph);

/// Storages and operations as nodes.
std::string to_graphviz(const Graph& graph);

}  // namespace plait::ir
