#pragma once

#include <cstdint>
#include <span>

#include "interfaces/host/resumable.hpp"
#include "plait/buffer.hpp"
#include "plait/error.hpp"

namespace plait {

/// A graph bound to kernels, scratch and tasks. It serves run after run, and allocates nothing to
/// do so. Its driver steps the tasks, and works on tiles too, beside the device threads. A step
/// throws only once all work has ended.
class GraphExecutable : public Resumable {
 public:
  /// The buffers have been checked against the ports.
  virtual void start(std::int64_t batch, std::span<const ConstBuffer> inputs,
                     std::span<const Buffer> outputs) = 0;

  /// Before the first run: the device threads will not help. Returns the number of *seats*, each
  /// with scratch for one thread. The driver's is 0.
  virtual int vacate_seats() = 0;
  /// For the one thread in that seat. Says whether a block was ready.
  virtual bool run_a_block(std::size_t seat) = 0;
};

}  // namespace plait
