#pragma once

// Between a graph and the message of a graph file.

#include "interfaces/graph/graph.hpp"
#include "interfaces/schemas/graph_file.capnp.h"

namespace plait {

inline constexpr std::uint32_t graph_file_version = 1;

/// Refuses a version that is missing (0) or newer than ours.
void check_graph_file_version(std::int64_t version);

void encode(const ir::Graph& graph, file::Graph::Builder into);

/// Refuses unknown names and fields that contradict each other. The result still needs `ir::check`.
ir::Graph decode(file::Graph::Reader from);

}  // namespace plait
