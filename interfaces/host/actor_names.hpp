#pragma once

// The names under which the components are on the bus. Each has a schema of the same name.

#include <string_view>

namespace plait::actors {

inline constexpr std::string_view topology_matcher = "topology_matcher";
inline constexpr std::string_view collective_planner = "collective_planner";
inline constexpr std::string_view transport_manager = "transport_manager";
inline constexpr std::string_view stream_manager = "stream_manager";
inline constexpr std::string_view dispatcher = "dispatcher";
inline constexpr std::string_view tiling_service = "tiling_service";
inline constexpr std::string_view graph_optimizer = "graph_optimizer";

}  // namespace plait::actors
