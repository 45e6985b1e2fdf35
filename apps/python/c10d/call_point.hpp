#pragma once

// Only c10's interfaces for all devices are used, so one build serves torch with and without CUDA.

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <mutex>
#include <optional>

#include "plait/buffer.hpp"

namespace plait::pytorch {

/// Torch's current stream on that device, for a call to begin after.
CudaStream current_stream_of(c10::Device device);

/// The point in a card's current stream at which an operation was called. Thread-safe.
class CallPoint {
 public:
  explicit CallPoint(c10::Device card);

  [[nodiscard]] c10::Device card() const { return callers_.device(); }
  [[nodiscard]] bool is_reached() const { return event_.query(); }
  /// A stream that goes on from here, but not behind what the caller has queued since.
  [[nodiscard]] c10::Stream branch() const;
  /// Has this thread's current stream wait for it.
  void hold_back_current_stream() const;

 private:
  c10::Stream callers_;
  c10::Event event_;
  mutable std::mutex mutex_;
  mutable std::optional<c10::Stream> branch_;
};

}  // namespace plait::pytorch
