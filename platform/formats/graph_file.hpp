#pragma once

// The bytes of graph files.

#include <string>
#include <string_view>

#include "interfaces/graph/operator.hpp"

namespace plait {

inline constexpr std::size_t most_graph_file_bytes = std::size_t{2} << 30U;

enum class GraphFormat : std::uint8_t { binary, json };

std::string format_graph(const ir::Graph& graph, GraphFormat format);

/// Takes either format. The result passes `ir::check`, and `check_complete` if it has outputs.
ir::Graph parse_graph(std::string_view bytes, const Operators& operators = builtin_operators());

}  // namespace plait
