#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "components/dispatcher/plan_walk.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {

/// A shortcut through a plan in which a rank first sends parts of its input, and then makes its
/// output from what it receives. Most small calls are like that. They take little longer than a
/// cache line does between two cores, so the walk's bookkeeping would be a good part of their time.
///
/// It serves only calls of equal blocks, each of one frame. If anything is out of the ordinary,
/// such as a late peer or another signature, the walk takes over from there.
class Shortcut {
 public:
  /// Nothing unless the plan has that form, and its links are open and within the host.
  static std::optional<Shortcut> of(PlanWalk& walk, MoveKernel kernel);

  /// Whether it has begun the call. If not, it has done nothing.
  [[gnu::always_inline]] bool send(const Call& call) {
    const std::size_t bytes = call.input.count << element_shift_;
    if (!serves(call) || !reserve(call, bytes)) return false;
    const Signature signature = signature_of(call);
    for (const Send& frame : sends_) {
      copy(frame.room, address_of(frame.source, call), bytes);
      frame.link->commit(signature, bytes);
    }
    flushed_ = true;
    for (const Send& frame : sends_) flushed_ = frame.link->flush() && flushed_;
    // A look that comes just too early takes the line from its writer, and costs two more trips.
    if (is_two_way_ && calls_without_polls_ == 0) relax_cpu();
    return true;
  }

  /// After `send`: whether the call is done. If not, `walk` has the steps that are left.
  [[gnu::always_inline]] bool finish(const Call& call, PlanWalk& walk) {
    const std::size_t bytes = call.input.count << element_shift_;
    const Signature signature = signature_of(call);
    for (const Part& part : parts_) {
      if (!find_sources(part, call, signature, bytes)) return hand_over(call, walk, part);
      std::byte* destination = address_of(part.destination, call);
      if (part.sources.size() == 1) {
        copy(destination, addresses_[0], bytes);
      } else {
        move_({addresses_.data(), &destination, static_cast<std::uint32_t>(part.sources.size()), 1,
               bytes, part.divisor});
      }
      for (const Source& source : part.sources) {
        if (source.link == nullptr) continue;
        if (!source.link->release()) return hand_over(call, walk, part, source.peer);
        flushed_ = source.link->flush() && flushed_;
      }
    }
    if (!flushed_) walk.take_over(call, {}, -1);
    return flushed_;
  }

 private:
  /// A block of the input or the output.
  struct Block {
    BlockLayout Call::*side = nullptr;
    std::size_t index = 0;
  };

  struct Send {
    Link* link = nullptr;
    Block source;
    bool may_lend = false;
    std::byte* room = nullptr;
  };

  /// A block, unless it has a link.
  struct Source {
    Link* link = nullptr;
    Block block;
    int peer = -1;
  };

  /// How one block of the output is made.
  struct Part {
    std::vector<Source> sources;
    Block destination;
    std::uint32_t divisor = 1;
    /// This and the later ones that receive, as the walk's steps.
    std::size_t first_step = 0;
  };

  /// About half a microsecond.
  static constexpr int most_polls = 16;

  Shortcut() = default;

  [[nodiscard]] bool serves(const Call& call) const {
    return call.pace == nullptr && call.input.counts == nullptr && call.output.counts == nullptr &&
           call.input.count <= most_elements_ && call.output.count == call.input.count &&
           call.signature.elements() == call.input.count;
  }

  /// Field by field, as in `PlanWalk::begin_call`.
  static Signature signature_of(const Call& call) {
    return {call.signature.count, call.signature.number, call.signature.form};
  }

  [[nodiscard]] std::byte* address_of(const Block& block, const Call& call) const {
    const BlockLayout& layout = call.*block.side;
    return layout.base + (block.index * layout.stride << element_shift_);
  }

  static void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    if (to != from && bytes != 0) std::memcpy(to, from, bytes);
  }

  bool reserve(const Call& call, std::size_t bytes) {
    for (Send& frame : sends_) {
      frame.room = frame.link->reserve(bytes);
      if (frame.room == nullptr) return false;
      if (bytes >= Link::least_in_place_bytes &&
          frame.link->sends_in_place(address_of(frame.source, call), bytes, frame.may_lend))
        return false;
    }
    return true;
  }

  [[gnu::always_inline]] bool find_sources(const Part& part, const Call& call,
                                           const Signature& signature, std::size_t bytes) {
    const std::byte** address = addresses_.data();
    for (const Source& source : part.sources) {
      if (source.link == nullptr) {
        *address++ = address_of(source.block, call);
        continue;
      }
      Frame frame;
      if (!source.link->peek(frame) && !poll(*source.link, frame)) return false;
      if (frame.signature != signature || frame.bytes != bytes) return false;
      *address++ = frame.data;
    }
    return true;
  }

  [[gnu::always_inline]] bool poll(Link& link, Frame& frame) {
    if (calls_without_polls_ > 0) {
      --calls_without_polls_;
      return false;
    }
    for (int i = 0; i < most_polls; ++i) {
      relax_cpu();
      if (link.peek(frame)) return true;
    }
    // The peer may need this very core.
    calls_without_polls_ = most_polls;
    return false;
  }

  [[gnu::noinline]] bool hand_over(const Call& call, PlanWalk& walk, const Part& part,
                                   int revoked_by = -1) {
    walk.take_over(call, std::span(receiving_steps_).subspan(part.first_step), revoked_by);
    return false;
  }

  std::vector<Send> sends_;
  /// Those that receive come last.
  std::vector<Part> parts_;
  std::vector<Program::Step*> receiving_steps_;
  std::vector<const std::byte*> addresses_;
  MoveKernel move_ = nullptr;
  int element_shift_ = 0;
  bool is_two_way_ = false;
  bool flushed_ = true;
  int calls_without_polls_ = 0;
  std::size_t most_elements_ = 0;
};

}  // namespace plait
