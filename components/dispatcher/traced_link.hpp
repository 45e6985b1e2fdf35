#pragma once

#include <optional>
#include <utility>

#include "interfaces/collective/link.hpp"
#include "interfaces/host/tracer.hpp"

namespace plait {

/// Records the frames that go one way on a link. A call's first few are an event each, and the rest
/// are one event together, so that a large call does not flood the trace.
class FrameLog {
 public:
  FrameLog(Tracer& tracer, TraceLabel label) : tracer_(tracer) {
    label.number_names = {"call", "bytes", "frames"};
    label_ = share_label(std::move(label));
  }

  /// The last of these before `end_frame` counts.
  void begin_frame() { begin_ = tracer_.now(); }

  void end_frame(const Signature& signature, std::size_t bytes) {
    constexpr std::size_t single_frames = 16;
    if (!open_) open_ = {.label = label_, .begin = begin_, .numbers = {signature.number}};
    open_->end = tracer_.now();
    open_->numbers[1] += static_cast<std::int64_t>(bytes);
    ++open_->numbers[2];
    if (++frames_ <= single_frames) record();
  }

  void end_call() {
    frames_ = 0;
    if (open_) record();
  }

 private:
  void record() {
    tracer_.record(std::move(*open_));
    open_.reset();
  }

  Tracer& tracer_;
  SharedLabel label_;
  TimePoint begin_;
  std::size_t frames_ = 0;
  std::optional<TraceEvent> open_;
};

/// A send lasts while its frame is filled, and a receive while its frame is read.
class TracedLink final : public Link {
 public:
  TracedLink(Link& link, FrameLog sent, FrameLog received)
      : link_(link), sent_(std::move(sent)), received_(std::move(received)) {}

  void end_call() {
    sent_.end_call();
    received_.end_call();
  }

  std::byte* reserve(std::size_t bytes) override {
    std::byte* room = link_.reserve(bytes);
    if (room != nullptr) sent_.begin_frame();
    return room;
  }
  void commit(const Signature& signature, std::size_t bytes) override {
    link_.commit(signature, bytes);
    sent_.end_frame(signature, bytes);
  }
  std::uint64_t send_in_place(const Frame& frame) override {
    const std::uint64_t ticket = link_.send_in_place(frame);
    sent_.end_frame(frame.signature, frame.bytes);
    return ticket;
  }
  bool peek(Frame& frame) override {
    if (!link_.peek(frame)) return false;
    peeked_ = frame;
    received_.begin_frame();
    return true;
  }
  bool release() override {
    received_.end_frame(peeked_.signature, peeked_.bytes);
    return link_.release();
  }

  bool sends_in_place(const std::byte* data, std::size_t bytes, bool may_lend) const override {
    return link_.sends_in_place(data, bytes, may_lend);
  }
  void will_send(std::span<const std::byte> run) override { link_.will_send(run); }
  void will_receive(const Signature& call, std::span<std::byte> room) override {
    link_.will_receive(call, room);
  }
  bool returned(std::uint64_t ticket) override { return link_.returned(ticket); }
  bool flush() override { return link_.flush(); }
  void request_wake() override { link_.request_wake(); }
  void close() override { link_.close(); }
  bool closed() override { return link_.closed(); }
  bool has_delivered() override { return link_.has_delivered(); }

 private:
  Link& link_;
  FrameLog sent_;
  FrameLog received_;
  Frame peeked_;
};

}  // namespace plait
