#pragma once

// What a compilation's options say about the groups that a graph names.

#include <map>
#include <string>

#include "plait/graph.hpp"
#include "plait/tuning.hpp"

namespace plait {

/// By group.
using Splits = std::map<std::string, Split>;

/// Refuses a group that the options lack.
Communicator& group_named(const CompileOptions& options, const std::string& name);

/// Those of the tuning folder's profiles, where they count. A group's ranks agree on theirs.
Splits tuned_splits(const Graph& graph, const CompileOptions& options);

}  // namespace plait
