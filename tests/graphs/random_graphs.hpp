#pragma once

#include <functional>

#include "plait/graph.hpp"
#include "tests/support/dice.hpp"

namespace plait::kit {

enum class Extents : std::uint8_t { fixed, batched, named };

/// Those of `Extents::named`, at their largest.
inline constexpr std::array<SizeValue, 3> largest_sizes{{{"a", 5}, {"b", 7}, {"c", 11}}};

/// Some operations of all kinds from the builder, with odd shapes and small tiles. Those on floats
/// are smooth and keep their values near 1, so that rounding errors stay small.
/// `extra`, if given, is one more kind of operation, and a frequent one.
Graph random_graph(Dice& dice, DataType type, Extents extents,
                   const std::function<Tensor(Graph&, const Tensor&)>& extra = {});

/// int32 operations on windows of a few storages, which overlap and overwrite each other.
Graph random_graph_on_shared_storages(Dice& dice);

}  // namespace plait::kit
