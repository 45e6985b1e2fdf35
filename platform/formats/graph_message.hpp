#pragma once

// Between a graph and the message of a graph file.

#include <bit>
#include <optional>

#include "interfaces/graph/operator.hpp"
#include "interfaces/schemas/graph_file.capnp.h"
#include "platform/formats/weights_file.hpp"

namespace plait {

inline constexpr std::uint32_t graph_file_version = 3;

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

/// These operators keep their attributes in keys of the operation itself.
inline bool has_own_keys(std::string_view name) {
  constexpr std::array<std::string_view, 5> names{"mean", "softmax", "concat", "layer_norm",
                                                  "rms_norm"};
  return std::ranges::count(names, name) > 0;
}

/// The element that `value` stands for: the nearest float, or the very integer.
std::optional<Number> element_for(double value, DataType type);

void check_count(std::string_view what, std::size_t count, std::size_t most);

/// Refuses a version that is missing (0) or newer than ours.
void check_graph_file_version(std::int64_t version);

/// With no `weights`, all constants are in the message.
void encode(const ir::Graph& graph, const WeightsLayout* weights, file::Graph::Builder into);

/// Refuses unknown names and fields that contradict each other. The result still needs `ir::check`.
ir::Graph decode(file::Graph::Reader from, const Operators& operators,
                 const std::filesystem::path& weights_path);

/// Makes kernels of what a file of version 1 has given to one core. The graph passes `ir::check`.
void make_kernels_of_blocks(ir::Graph& graph);

}  // namespace plait
