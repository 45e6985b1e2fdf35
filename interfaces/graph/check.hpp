#pragma once

#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// Refuses a graph on which passes, the interpreter or kernels could go out of bounds: indices,
/// windows, aliases, and each operation's types and shapes, as far as those are known. What depends
/// on names is left to `Conditions`, and what depends on indices to the device. A fragment, which
/// reads what nothing writes, passes.
void check(const Graph& graph);

/// The same, and also refuses what cannot run: a cycle, a read of what nothing writes, an output
/// that nothing writes, ports without names of their own.
void check_complete(const Graph& graph);

}  // namespace plait::ir
