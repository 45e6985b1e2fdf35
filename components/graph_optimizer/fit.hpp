#pragma once

#include "interfaces/graph/tiling.hpp"

namespace plait {

/// Refuses a graph whose live tiles at any point need more of a core's buffer than the chip has.
void check_fit(const ir::Graph& graph, const ChipProfile& profile);

}  // namespace plait
