#include "components/stream_manager/stream_trace.hpp"

#include <atomic>

namespace plait::streams {
namespace {

/// It lasts from its first step to its end, and deletes itself when it is retired.
class TracedEntry final : public QueueEntry {
 public:
  TracedEntry(Tracer& tracer, SharedLabel label, QueueEntry& entry)
      : tracer_(tracer), label_(std::move(label)), entry_(entry) {}

  Progress step() override {
    if (begin_ == never) begin_ = tracer_.now();
    return entry_.step();
  }
  TimePoint prepare_to_sleep(TimePoint now) override { return entry_.prepare_to_sleep(now); }
  void abandon(const Error& cause) noexcept override { entry_.abandon(cause); }

  void finish(const SharedError& error) noexcept override {
    if (begin_ != never) {
      const std::chrono::nanoseconds queued = begin_ - pushed_;
      tracer_.record({label_, begin_, tracer_.now(), {queued.count()}});
    }
    entry_.finish(error);
  }

  void retire() noexcept override {
    QueueEntry& entry = entry_;
    delete this;
    entry.retire();
  }

 private:
  Tracer& tracer_;
  SharedLabel label_;
  QueueEntry& entry_;
  TimePoint pushed_ = tracer_.now();
  TimePoint begin_ = never;
};

}  // namespace

QueueEntry& StreamTrace::wrap(QueueEntry& entry, std::string_view name) noexcept {
  try {
    return *new TracedEntry(tracer_,
                            share_label({.kind = TraceLabel::Kind::stream,
                                         .track = track_,
                                         .name = std::string(name),
                                         .number_names = {"queued_ns"}}),
                            entry);
  } catch (const std::bad_alloc&) {
    return entry;  // A call has its number by now, so it must run, if untraced.
  }
}

std::function<void()> trace_failure(Tracer& tracer, std::shared_ptr<const Group> group) {
  return [&tracer, group = std::move(group), is_told = std::make_shared<std::atomic<bool>>()] {
    if (is_told->exchange(true)) return;
    tracer.record({share_label({.track = track_of(group->name(), group->rank()),
                                .name = "failed",
                                .texts = {{"error", group->cause().what()}}}),
                   tracer.now()});
    tracer.flush();
  };
}

}  // namespace plait::streams
