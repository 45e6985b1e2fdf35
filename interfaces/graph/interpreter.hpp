#pragma once

#include <span>

#include "interfaces/graph/graph.hpp"

namespace plait::ir {

/// Runs a graph of any stage that passes `check`, one element at a time, and each operation in
/// double precision. The buffers are those of its ports at this batch.
void interpret(Graph graph, std::int64_t batch, std::span<const ConstBuffer> inputs,
               std::span<const Buffer> outputs);

}  // namespace plait::ir
