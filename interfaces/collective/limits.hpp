#pragma once

#include <cstddef>
#include <cstdint>

#include "interfaces/collective/signature.hpp"

namespace plait {

/// Ranks of different versions refuse each other. It covers the frames, the packets and the plans.
inline constexpr std::uint32_t protocol_version = 5;

/// A root must fit into a signature.
inline constexpr int most_ranks = Signature::detail_limit;

/// Of a communicator, for its link slots and scratch.
inline constexpr int default_buffer_mib = 16;

/// A shorter run is copied twice in less time than a system call and the pinning of its pages.
inline constexpr std::size_t least_run_bytes = std::size_t{48} << 10U;

/// The largest value is the roster, with a card for each rank.
inline constexpr std::size_t most_store_value_bytes = std::size_t{256} << 20U;

/// A table of 65536 ranks with every key, indented, takes about a tenth of this.
inline constexpr std::size_t most_rank_table_bytes = std::size_t{256} << 20U;

}  // namespace plait
