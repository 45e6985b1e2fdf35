#include "apps/library/tracing.hpp"

#include <fmt/format.h>

#include <mutex>

#include "apps/library/operation.hpp"
#include "platform/os/variables.hpp"
#include "platform/trace/file_tracer.hpp"

namespace plait {
namespace {

/// Every request and event is an instant. A reply is a span from its request, on its actor's track.
class BusTrace {
 public:
  explicit BusTrace(Tracer& tracer) : tracer_(tracer) {}

  void record(const SentMessage& sent) {
    const bool is_event = sent.kind == SentMessage::Kind::event;
    const auto party = [](std::string_view name, const char* otherwise) {
      return std::string(name.empty() ? otherwise : name);
    };
    TraceLabel label{.kind = TraceLabel::Kind::bus,
                     .track = "bus",
                     .name = std::string(sent.payload.type_name()),
                     .texts = {{"from", party(sent.from, "host")},
                               {"to", party(sent.to, is_event ? "all" : "host")}},
                     .number_names = {"number"}};
    TraceEvent event{.label = nullptr,
                     .begin = tracer_.now(),
                     .numbers = {static_cast<std::int64_t>(sent.number)}};
    if (!is_event) {
      const std::scoped_lock lock(mutex_);
      Request& request = requests_[sent.number % requests_.size()];
      if (sent.kind == SentMessage::Kind::request) {
        request = {sent.number, event.begin};
      } else if (request.number == sent.number && request.sent <= event.begin) {
        label.track += ": " + party(sent.from, "host");
        event.end = std::exchange(event.begin, request.sent);
      }
    }
    event.label = share_label(std::move(label));
    tracer_.record(std::move(event));
  }

 private:
  struct Request {
    std::uint64_t number = 0;
    TimePoint sent = never;
  };

  Tracer& tracer_;
  std::mutex mutex_;
  /// The latest. Some are never answered.
  std::array<Request, 1024> requests_;
};

/// It lasts from its first step to its end, and deletes itself when it is retired.
class TracedWork final : public Work {
 public:
  TracedWork(Tracer& tracer, SharedLabel label, Work& work)
      : tracer_(tracer), label_(std::move(label)), work_(work) {}

  Progress step() override {
    if (begin_ == never) begin_ = tracer_.now();
    return work_.step();
  }
  TimePoint prepare_to_sleep(TimePoint now) override { return work_.prepare_to_sleep(now); }
  void abandon(const Error& cause) noexcept override { work_.abandon(cause); }

  void finish(const SharedError& error) noexcept override {
    if (begin_ != never) {
      const std::chrono::nanoseconds queued = begin_ - pushed_;
      tracer_.record({label_, begin_, tracer_.now(), {queued.count()}});
    }
    work_.finish(error);
  }

  void retire() noexcept override {
    Work& work = work_;
    delete this;
    work.retire();
  }

 private:
  Tracer& tracer_;
  SharedLabel label_;
  Work& work_;
  TimePoint pushed_ = tracer_.now();
  TimePoint begin_ = never;
};

class TracedQueue final : public WorkQueue {
 public:
  TracedQueue(Tracer& tracer, std::shared_ptr<WorkQueue> queue)
      : tracer_(tracer), track_(tracer.next_name("stream")), queue_(std::move(queue)) {}

  void push(Work& work) override {
    Work* traced = &work;
    try {
      const std::string_view name = static_cast<detail::Operation&>(work).name();
      traced = new TracedWork(tracer_,
                              share_label({.kind = TraceLabel::Kind::stream,
                                           .track = track_,
                                           .name = std::string(name),
                                           .number_names = {"queued_ns"}}),
                              work);
    } catch (const std::bad_alloc&) {
      // The call has its number, so it must run, if untraced.
    }
    queue_->push(*traced);
  }

  void serve_until(const std::atomic<bool>& finished) override { queue_->serve_until(finished); }
  SharedError error() override { return queue_->error(); }
  SharedError take_error() override { return queue_->take_error(); }

 private:
  Tracer& tracer_;
  std::string track_;
  std::shared_ptr<WorkQueue> queue_;
};

}  // namespace

std::unique_ptr<Tracer> open_tracer(const RuntimeOptions& options) {
  const std::string path =
      options.trace.empty() ? variable("PLAIT_TRACE").value_or("") : options.trace;
  if (path.empty()) return nullptr;
  const std::uint64_t most_mib = whole_variable("PLAIT_TRACE_MIB", 1, 1 << 20).value_or(256);
  return make_file_tracer(TraceFile(path), most_mib << 20U);
}

Tap trace_bus(Tracer& tracer) {
  return [trace = std::make_shared<BusTrace>(tracer)](const SentMessage& sent) {
    trace->record(sent);
  };
}

std::shared_ptr<WorkQueue> trace_stream(Tracer& tracer, std::shared_ptr<WorkQueue> queue) {
  return std::make_shared<TracedQueue>(tracer, std::move(queue));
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

}  // namespace plait
