#pragma once

#include <memory>

#include "interfaces/device/device.hpp"
#include "platform/devices/cuda/driver.hpp"

namespace plait::cuda {

struct Workshop;

/// One queue's launches, which it gathers and puts on a stream together. A list that repeats
/// becomes one CUDA graph. One thread at a time uses it.
class Launches {
 public:
  explicit Launches(std::shared_ptr<Workshop> workshop);
  ~Launches();

  void add(const KernelLaunch& launch);
  [[nodiscard]] std::size_t size() const;
  /// Both leave it empty. With `is_detached`, faults are left to `Workshop::faults`.
  void flush(StreamHandle stream, bool is_detached);
  void clear() noexcept;

  /// Whether a flushed kernel has found a bad index.
  [[nodiscard]] bool has_fault() const;
  /// Once none of them runs any more, these two forget that fault.
  void throw_fault();
  void drop_fault() noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::cuda
