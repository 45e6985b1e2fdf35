#pragma once

// A *band* of a matmul makes part of its product: all that lies between two places on one axis.

#include <cstdint>
#include <functional>

#include "interfaces/graph/pass.hpp"

namespace plait {

inline constexpr std::int64_t most_bands = 8;
/// A smaller message is mostly latency, and a narrower matmul mostly packing.
inline constexpr std::int64_t least_band_bytes = std::int64_t{256} << 10U;
inline constexpr std::int64_t least_band_width = 256;

/// Appends views of the matmul's operands, and returns the band, whose output is left to be
/// replaced. An operand that `takes_alias` is all of its storage, and gets an alias in place of a
/// view.
ir::Operation band_of(ir::Graph& graph, ir::Operation matmul, std::size_t axis, std::int64_t start,
                      std::int64_t end, const std::function<bool(ir::TensorId)>& takes_alias = {});

/// Makes the parts into the tensor `whole`.
ir::Operation concat_of(std::vector<ir::TensorId> parts, std::int64_t axis, ir::TensorId whole);

/// Cuts the matmuls that read the result of an all-gather or an all-to-all, or that make the input
/// of an all-to-all. The collectives stay as they are.
void cut_beside_exchanges(ir::Graph& graph, const FusionSettings& settings);

}  // namespace plait
