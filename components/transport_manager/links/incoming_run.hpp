#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "components/transport_manager/links/ring_layout.hpp"
#include "interfaces/collective/link.hpp"
#include "platform/os/process_memory.hpp"

namespace plait::ring {

/// Fetches unfilled frames from the peer's memory: many at once if it knows where they belong.
class IncomingRun {
 public:
  void expect(const Signature& call, std::span<std::byte> room) {
    call_ = call;
    room_ = room;
  }

  /// Where the next frame is, if it has been fetched.
  [[nodiscard]] const std::byte* find(std::size_t bytes) const {
    return bytes <= fetched_.size() ? fetched_.data() : nullptr;
  }

  /// `frame` is the next, and the first of `run`. It goes to `spare` unless it was expected.
  bool fetch(ProcessMemory& memory, const Run& run, const Frame& frame, std::byte* spare) {
    // Whole frames, and few enough to keep a step short.
    constexpr std::size_t most_frames = 32;
    const std::size_t bytes = std::min<std::size_t>(run.bytes, most_frames * frame.bytes);
    const bool has_room = frame.signature == call_ && frame.bytes <= bytes && bytes <= room_.size();
    const std::span to = has_room ? room_.first(bytes) : std::span(spare, frame.bytes);
    if (!memory.read(run.address, to)) return false;
    fetched_ = to;
    return true;
  }

  /// For each frame that is consumed, of any kind.
  void advance(std::size_t bytes) {
    if (!room_.empty()) room_ = bytes < room_.size() ? room_.subspan(bytes) : Bytes();
    if (!fetched_.empty()) fetched_ = bytes < fetched_.size() ? fetched_.subspan(bytes) : Bytes();
  }

 private:
  using Bytes = std::span<std::byte>;

  Signature call_;
  // Both start at the next frame.
  Bytes room_;
  Bytes fetched_;
};

}  // namespace plait::ring
