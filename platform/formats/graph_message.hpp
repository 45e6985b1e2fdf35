#pragma once

// Between a graph and the message of a graph file.

#include <bit>
#include <optional>

#include "interfaces/graph/graph.hpp"
#include "interfaces/schemas/graph_file.capnp.h"

namespace plait {

inline constexpr std::uint32_t graph_file_version = 1;

static_assert(std::endian::native == std::endian::little, "constants are stored as in memory");

/// Of storages, and of tensors.
inline constexpr std::size_t most_parts = 4 * ir::most_operations;
/// From here on, a double may be a rounded integer.
inline constexpr double first_inexact = 0x1p53;

/// Cap'n Proto's limit for one list.
inline constexpr std::size_t most_constant_bytes = (std::size_t{1} << 29U) - 1;

inline bool has_function(ir::Kind kind) {
  return kind == ir::Kind::reduce || kind == ir::Kind::atomic_rmw;
}

/// The element that `value` stands for: the nearest float, or the very integer.
std::optional<Number> element_for(double value, DataType type);

void check_count(std::string_view what, std::size_t count, std::size_t most);

/// Refuses a version that is missing (0) or newer than ours.
void check_graph_file_version(std::int64_t version);

void encode(const ir::Graph& graph, file::Graph::Builder into);

/// Refuses unknown names and fields that contradict each other. The result still needs `ir::check`.
ir::Graph decode(file::Graph::Reader from);

}  // namespace plait
