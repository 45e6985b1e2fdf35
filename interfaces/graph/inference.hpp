#pragma once

#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// What the operation's output must be like, or a refusal that says why it cannot have one.
///
/// `declared` is that output as far as it is known. Casts, copies and matmuls take its type; views,
/// assembles, reshapes and `zero` take its shape.
Form infer(const Graph& graph, const Operation& operation, const std::optional<Form>& declared);

/// Appends the operation, with a new output.
TensorId emit(Graph& graph, Operation operation, const std::optional<Form>& declared = {},
              Space space = Space::ddr);

/// Fills in the forms that are unknown, and the valid shapes that follow from the inputs'.
void infer_all(Graph& graph);

}  // namespace plait::ir
