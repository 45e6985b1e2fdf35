#pragma once

#include <span>
#include <vector>

#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// What the outputs of a dispatch or a combine are like, or a refusal that says why it cannot have
/// these inputs.
std::vector<Form> infer_for_experts(const Operation& operation, std::span<const Form> inputs);

}  // namespace plait::ir
