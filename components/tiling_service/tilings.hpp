#pragma once

#include <string>

#include "interfaces/graph/tiling.hpp"

namespace plait {

std::vector<TilingStrategy> builtin_strategies();
/// The name of the one that suits the profile.
std::string_view usual_strategy(const ChipProfile& profile);

/// Checks the question, has the strategy answer it, and checks the answer.
Tiling choose_tiling(const TilingQuestion& question, const ChipProfile& profile,
                     const TilingStrategy& strategy);

// The ways to tile. Each gets a question that has been checked.
Tiling tile_reference_broadcast(const TilingQuestion& question, const ChipProfile& profile);
Tiling tile_host_broadcast(const TilingQuestion& question, const ChipProfile& profile);
Tiling tile_host_reduction(const TilingQuestion& question, const ChipProfile& profile);
Tiling tile_matmul(const TilingQuestion& question, const ChipProfile& profile);
/// For a question of any kind.
Tiling tile_for_gpu(const TilingQuestion& question, const ChipProfile& profile);

/// The inputs' shapes and their broadcast, all with one number of axes. Unless the question keeps
/// them, the axes that are 1 in all are gone, though one axis always stays.
Tiling aligned(const TilingQuestion& question);
/// Two neighbours become one axis if each input either has both, or repeats along both.
void merge_axes(Tiling& tiling);

/// The bytes that one core's vector tiles may take together.
std::int64_t vector_bytes(const ChipProfile& profile);
/// Vector arithmetic is at least 32 bits wide.
std::int64_t computed_size(DataType type);
[[noreturn]] void refuse_small_buffer(const ChipProfile& profile, std::int64_t needed);

/// The chunk of at most `most` that cuts `extent` most evenly; a multiple of `step` if `most`
/// allows.
std::int64_t even_chunk(std::int64_t extent, std::int64_t most, std::int64_t step = 1);

}  // namespace plait
