#pragma once

// A pass is one file in passes/, a line here, and its place in the list of pass_list.cpp.

#include <string>
#include <vector>

#include "interfaces/graph/pass.hpp"

namespace plait {

class Registry;

namespace passes {
extern const Pass shape_inference;
extern const Pass spreading;
extern const Pass dead_code;
extern const Pass common_subexpressions;
extern const Pass gradient_traces;
extern const Pass stand_ins;
extern const Pass all_reduce_fusion;
extern const Pass broadcast_fusion;
extern const Pass collective_fusion;
extern const Pass collective_pipelining;
extern const Pass collective_order;
extern const Pass weight_packing;
extern const Pass lowering;
extern const Pass whole_matmuls;
extern const Pass fusion;
extern const Pass in_place;
extern const Pass expansion;
extern const Pass memory_spaces;
extern const Pass atomic_lowering;
extern const Pass discontinuous_inputs;
extern const Pass cube_attributes;
extern const Pass partition;
extern const Pass stream_assignment;
extern const Pass buffer_reuse;
}  // namespace passes

void add_builtin_passes(Registry& registry);

/// Plait's own; and the same with each added pass after the first run of the one that it follows.
std::vector<std::string> default_pass_names();
std::vector<std::string> default_pass_names(const Registry& registry);

/// Checks that the pass can begin, and returns what it wants to know of the tiling service.
std::vector<TilingQuestion> begin_pass(const Pass& pass, const ir::Graph& graph);

/// Runs a pass that has begun, and checks its result. A refusal names the pass. The graph is taken
/// by value, so a caller that keeps its own has it unchanged after a failure.
ir::Graph finish_pass(const Pass& pass, ir::Graph graph, const PassContext& context);

}  // namespace plait
