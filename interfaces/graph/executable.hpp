#pragma once

#include <cstdint>
#include <span>

#include "interfaces/resumable.hpp"
#include "plait/buffer.hpp"

namespace plait {

/// A graph bound to kernels and scratch. It serves run after run, and allocates nothing to do so.
/// Its driver works on tiles too, beside the device threads. A step throws only once all work has
/// ended.
class GraphExecutable : public Resumable {
 public:
  /// The buffers have been checked against the ports.
  virtual void start(std::int64_t batch, std::span<const ConstBuffer> inputs,
                     std::span<const Buffer> outputs) = 0;
};

}  // namespace plait
