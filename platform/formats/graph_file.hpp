#pragma once

// The bytes of graph files.

#include <filesystem>
#include <string>
#include <string_view>

#include "interfaces/graph/operator.hpp"

namespace plait {

inline constexpr std::size_t most_graph_file_bytes = std::size_t{2} << 30U;

enum class GraphFormat : std::uint8_t { binary, json };

/// With all its constants.
std::string format_graph(const ir::Graph& graph, GraphFormat format);

/// Replaces a graph file and its weights file. Neither changes until both are on the disk.
void save_with_weights(const ir::Graph& graph, GraphFormat format,
                       const std::filesystem::path& path);

/// Takes either format. The result passes `ir::check`, and `check_complete` if it has outputs.
ir::Graph parse_graph(std::string_view bytes, const Operators& operators = builtin_operators(),
                      const std::filesystem::path& weights_path = {});

}  // namespace plait
