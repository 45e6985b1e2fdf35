#pragma once

// Runs operations of any stage one element at a time, and each in double precision.

#include <span>

#include "interfaces/graph/kernel.hpp"

namespace plait::ir {

/// The memory of one of a kernel's arguments.
struct MarkedBytes {
  std::span<std::byte> bytes;
  /// For each byte, 1 if something has written it. Null if all count as written.
  std::uint8_t* written = nullptr;
};

/// Refuses a window outside its storage, a read of what nothing wrote, and points of a grid of
/// which one writes what another touches.
void interpret(const Kernel& kernel, std::span<const MarkedBytes> arguments,
               std::span<const std::int64_t> sizes);

/// A whole graph that passes `check_complete`, on buffers of the host that `Ports` has checked.
void interpret(Graph graph, std::span<const std::int64_t> sizes,
               std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs);

}  // namespace plait::ir
