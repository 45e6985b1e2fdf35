#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "apps/cli/measure/layout.hpp"
#include "apps/cli/measure/pattern.hpp"
#include "apps/cli/measure/workload.hpp"
#include "plait/runtime.hpp"

namespace plait {

struct DeviceArena {
  DeviceMemory input;
  DeviceMemory output;
  std::function<void(ConstBuffer from, Buffer to)> copy;
};

/// The memory that trials use. Each part is at least as large as the largest trial.
struct Arena {
  std::shared_ptr<std::byte> input;
  std::shared_ptr<std::byte> output;
  /// With this, calls use a device's memory. The host's is then only for filling and judging it.
  std::optional<DeviceArena> device = {};
};

/// Page-aligned memory from the heap.
Arena private_arena(std::size_t bytes);

/// Where a call's output lies.
enum class Placement : std::uint8_t {
  apart,
  in_place,           ///< A block lies at its own place in the whole buffer.
  in_place_at_start,  ///< The same, but an output block lies at the start of the buffer.
};

/// One rank's buffers for a call of one size, and the judge of what the call leaves in them.
class Trial {
 public:
  /// Fills the input, and makes the rest of the output wrong. Each size and form has other data, so
  /// that what an earlier trial left in a link cannot pass for a result.
  Trial(const Workload& workload, Pattern& pattern, const Arena& arena, std::size_t bytes,
        Placement placement);

  [[nodiscard]] const Workload& workload() const { return workload_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] bool in_place() const { return in_place_; }
  [[nodiscard]] Buffer input() const { return call_input_; }
  [[nodiscard]] Buffer output() const { return call_output_; }
  /// What `output` holds now.
  [[nodiscard]] Buffer output_on_host() const;
  /// The one buffer that a broadcast takes.
  [[nodiscard]] Buffer broadcast_buffer() const {
    return workload_.rank == workload_.root ? call_input_ : call_output_;
  }

  /// How many calls may follow each other before the input needs a `refill`.
  [[nodiscard]] std::size_t safe_repeats() const;
  void refill() const;
  /// Makes the buffers as they were before the first call.
  void reset() const;

  /// The wrong elements of the output, and the changed ones of an input that must stay as it is.
  [[nodiscard]] std::size_t count_wrong() const;

 private:
  template <class Visit>
  void for_each_piece(Visit visit) const;

  void copy(ConstBuffer from, Buffer to) const;

  Workload workload_;
  Pattern* pattern_;
  bool in_place_;
  Layout layout_;
  std::size_t shift_;
  Buffer input_;
  Buffer output_;
  // The same two, unless they are on a device.
  Buffer call_input_;
  Buffer call_output_;
  std::function<void(ConstBuffer, Buffer)> copy_;
};

}  // namespace plait
