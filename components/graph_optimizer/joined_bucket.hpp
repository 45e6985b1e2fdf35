#pragma once

#include "interfaces/graph/graph.hpp"

namespace plait {

/// Whether its blocks are runs of its input's rows.
bool divides_rows(const ir::CollectiveNode& node);

/// Whether it can only share a bucket with nodes that have the same rows, since no number says
/// where its blocks or its valid rows end.
bool needs_equal_rows(const ir::Graph& graph, const ir::Operation& collective);

/// Makes one node of each bucket whose number is from `first` to just below `end`. Its members must
/// be neighbours, and an all-to-all must know its ranks.
void join_buckets(ir::Graph& graph, int first, int end);

}  // namespace plait
