#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "components/dispatcher/coded_link.hpp"
#include "components/dispatcher/executor.hpp"
#include "components/dispatcher/program.hpp"

namespace plait {

/// The order of a plan's steps, their places and their links: all that an executor does, apart from
/// moving the bytes.
///
/// A round starts with the steps that wait for nothing. Each ready step is tried in turn; one can
/// run when all its incoming frames are there and all its outgoing links have room, and then makes
/// its successors ready.
class PlanWalk {
 public:
  using Port = Program::Port;
  using Step = Program::Step;

  PlanWalk(const Plan& plan, Binding binding);

  /// Returns the bytes of all slices.
  std::size_t begin_call(const Call& call) {
    // They were just written one by one, and a wider load would have to wait for that.
    signature_.count = call.signature.count;
    signature_.number = call.signature.number;
    signature_.form = call.signature.form;
    if (coder_) coder_->begin_call(signature_);
    offset_ = 0;
    begin_round();
    return place_slices(call);
  }

  /// Begins a call of one round of which only `steps` are left, and they wait for no others.
  /// `revoked_by` is a peer that took back a loan, or -1.
  void take_over(const Call& call, std::span<Step* const> steps, int revoked_by) {
    begin_call(call);
    ready_count_ = std::ranges::copy(steps, ready_.begin()).out - ready_.begin();
    flushed_ = false;
    revoked_by_ = revoked_by;
  }

  /// `run(step)` says whether the step is done. It is asked again until then.
  template <class Run>
  Progress advance(Run run) {
    if (!has_links() && !find_links()) return Progress::blocked;
    if (revoked_by_ >= 0) return Progress::blocked;
    const bool advanced = run_ready_steps(run);
    if (advanced || !flushed_) flush();
    if (ready_count_ == 0 && revoked_by_ < 0) {
      if (longest_bytes_ - offset_ <= segment_bytes_)
        return flushed_ ? Progress::done : Progress::blocked;
      offset_ += segment_bytes_;
      begin_round();
      return Progress::advanced;
    }
    if (advanced) return Progress::advanced;
    if (++blocked_steps_ % 32 == 0) decline_votes();
    return Progress::blocked;
  }

  /// This round's move for the step, with no operands yet.
  [[nodiscard]] Move move_of(const Step& step) {
    return {.sources = sources_.data(),
            .destinations = destinations_.data(),
            .bytes = bytes_of(step),
            .divisor = step.completes ? divisor_ : 1};
  }

  /// False unless all incoming frames are there. Throws for one of another call.
  [[gnu::always_inline]] bool add_sources(const Step& step, const Signature& signature,
                                          Move& move) {
    for (const Port& port : step.sources) {
      Frame frame;
      if (port.link == nullptr) {
        frame.data = port.place->at(offset_);
      } else if (!port.link->peek(frame)) {
        return false;
      } else if (frame.signature != signature || frame.bytes != move.bytes) {
        refuse(port, signature, frame);
      }
      sources_[move.source_count++] = frame.data;
    }
    return true;
  }

  void add_destination(std::byte* destination, Move& move) {
    destinations_[move.destination_count++] = destination;
  }

  /// Call it before sending, so that nothing is passed on from a loan that was taken back. After
  /// false the call can only fail.
  [[gnu::always_inline]] bool release_sources(const Step& step) {
    for (const Port& port : step.sources) {
      if (port.link != nullptr && !port.link->release()) revoked_by_ = port.peer;
    }
    return revoked_by_ < 0;
  }

  void flush() {
    flushed_ = true;
    for (Link* link : links_) flushed_ = link->flush() && flushed_;
  }

  void request_wake(Obstacles& obstacles);
  void close_links() noexcept {
    for (Link* link : links_) link->close();
  }

  [[nodiscard]] const Program& program() const { return program_; }
  /// Their addresses may be changed between rounds.
  std::span<Program::Place> slices() {
    return std::span(program_.places).first(program_.slice_count);
  }
  std::span<Step> steps() { return program_.steps; }
  [[nodiscard]] std::uint32_t parts() const { return parts_; }
  /// Whether its links are the group's own.
  [[nodiscard]] bool has_bare_links() const { return !coder_ && !binding_.wrap_link; }
  [[nodiscard]] int element_shift() const { return element_shift_; }
  [[nodiscard]] bool has_links() const { return links_.size() == peers_.size(); }
  /// Null unless the step's results must be rounded as a peer would receive them.
  [[nodiscard]] Coder* rounder_of(const Step& step) const {
    return step.completes ? coder_.get() : nullptr;
  }
  [[nodiscard]] const Signature& signature() const { return signature_; }
  [[nodiscard]] Signature signature_of(const Step& step) const {
    return signature_.of_block(step.extent->block_count);
  }
  [[nodiscard]] std::size_t longest_bytes() const { return longest_bytes_; }
  [[nodiscard]] std::size_t segment_bytes() const { return segment_bytes_; }
  /// Of this round's segment in each slice.
  [[nodiscard]] std::size_t offset() const { return offset_; }
  /// Where that segment ends in the longest slice.
  [[nodiscard]] std::size_t reach() const {
    return std::min(offset_ + segment_bytes_, longest_bytes_);
  }
  [[nodiscard]] std::size_t bytes_of(const Step& step) const {
    return std::min(segment_bytes_, step.extent->bytes - offset_);
  }

 private:
  std::size_t place_slices(const Call& call) {
    longest_bytes_ = 0;
    std::size_t all_bytes = 0;
    for (Program::Place& slice : slices()) {
      const BlockLayout& layout = slice.kind == Operand::Kind::input ? call.input : call.output;
      slice.block_count = layout.count_of(slice.block);
      slice.bytes = slice.block_count << element_shift_;
      slice.address = reinterpret_cast<std::uintptr_t>(layout.base) +
                      (layout.offset_of(slice.block) << element_shift_);
      if (parts_ > 1) {
        const std::size_t part_bytes = bytes_of_part(slice.bytes, parts_);
        const std::size_t start = std::min(slice.part * part_bytes, slice.bytes);
        slice.address += start;
        slice.bytes = std::min(part_bytes, slice.bytes - start);
      }
      longest_bytes_ = std::max(longest_bytes_, slice.bytes);
      all_bytes += slice.bytes;
    }
    return all_bytes;
  }

  void begin_round() {
    ready_count_ = 0;
    for (Step* root : program_.roots) ready_[ready_count_++] = root;
  }

  /// Each step enters `ready_` once a round, so there is always room at its end.
  template <class Run>
  bool run_ready_steps(Run run) {
    std::size_t end = ready_count_;
    std::size_t kept = 0;
    for (std::size_t i = 0; i < end; ++i) {
      Step& step = *ready_[i];
      if (!is_skipped(step) && !run(step)) {
        ready_[kept++] = &step;
        continue;
      }
      for (Step* next : step.successors) {
        if (--next->waiting_for != 0) continue;
        next->waiting_for = next->predecessors;
        ready_[end++] = next;
      }
    }
    ready_count_ = kept;
    return kept != end;
  }

  [[nodiscard]] bool is_skipped(const Step& step) const {
    return offset_ != 0 && offset_ >= step.extent->bytes;
  }

  [[gnu::noinline]] bool find_links();
  [[gnu::noinline]] void decline_votes();
  [[noreturn, gnu::noinline]] void refuse(const Port& port, const Signature& signature,
                                          const Frame& frame) const;

  Program program_;
  int element_shift_;
  std::uint32_t divisor_;
  std::uint32_t parts_;
  std::size_t segment_bytes_;
  std::unique_ptr<Coder> coder_;

  // The call under way.
  Signature signature_;
  std::size_t longest_bytes_ = 0;
  std::size_t offset_ = 0;
  bool flushed_ = true;
  int revoked_by_ = -1;  // A peer that took back a loan while we read it.
  std::size_t ready_count_ = 0;
  std::vector<Step*> ready_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> destinations_;

  std::uint32_t blocked_steps_ = 0;
  std::optional<std::uint32_t> declined_call_;

  std::vector<int> peers_;
  std::vector<int> coded_peers_;
  std::vector<Link*> links_;  // Of the first peers, as far as they are open.
  Binding binding_;
};

}  // namespace plait
