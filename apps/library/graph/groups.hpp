#pragma once

// What a compilation's options say about the groups that a graph names.

#include <map>
#include <string>

#include "interfaces/graph/pass.hpp"
#include "plait/communicator.hpp"
#include "plait/graph.hpp"
#include "plait/tuning.hpp"

namespace plait {

class RuntimeCore;

/// By group.
using Splits = std::map<std::string, Split>;

/// Refuses a group that the options lack.
Communicator& group_named(const CompileOptions& options, const std::string& name);

/// The communicators of the graph's collectives, by name. Refuses one of another runtime, and one
/// that has two names.
std::map<std::string, detail::CommunicatorState*> groups_of(const ir::Graph& graph,
                                                            const CompileOptions& options,
                                                            const RuntimeCore& core);

/// Of the groups that the graph's collectives use, as far as the options have them.
std::map<std::string, GroupFacts> group_facts(const ir::Graph& graph,
                                              const CompileOptions& options);

/// Those of the tuning folder's profiles, where they count. A group's ranks agree on theirs.
Splits tuned_splits(const Graph& graph, const CompileOptions& options);

}  // namespace plait
