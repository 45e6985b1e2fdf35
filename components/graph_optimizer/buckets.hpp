#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interfaces/graph/pass.hpp"

namespace plait {

/// Gives collectives their buckets' numbers, and returns which operations now share one. `sets`
/// has, for each operation that may fuse, a number; those with the same number, kind, group, type,
/// reduction, root and kind of fusion share a bucket of at most `most_bytes`.
///
/// A bucket will run where its last member stands. So it is *closed* as soon as any collective
/// needs one of its results, which would otherwise be a cycle; by any send or receive, through
/// which a peer might need one; and by the collectives of a kernel. Nodes that fuse by id
/// leave each other's buckets open, if all calls are in order even so.
std::vector<bool> mark_buckets(ir::Graph& graph, const std::vector<std::optional<int>>& sets,
                               std::uint64_t most_bytes = UINT64_MAX);

/// The same, and gives the members storages that can lie side by side.
void form_buckets(ir::Graph& graph, const std::vector<std::optional<int>>& sets,
                  std::uint64_t most_bytes = UINT64_MAX);

/// A number that no bucket has yet, and neither has any after it.
int unused_bucket(const ir::Graph& graph);

/// Tells an even all-to-all the size of its group, if that is known.
void note_ranks(ir::Operation& collective, const FusionSettings& settings);

}  // namespace plait
