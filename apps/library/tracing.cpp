#include "apps/library/tracing.hpp"

#include <fmt/format.h>

#include <mutex>

#include "plait/error.hpp"
#include "plait/trace.hpp"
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

}  // namespace

std::unique_ptr<Tracer> open_tracer(const RuntimeOptions& options) {
  const std::string path =
      options.trace.empty() ? variable("PLAIT_TRACE").value_or("") : options.trace;
  if (path.empty()) return nullptr;
  const std::uint64_t most_mib = whole_variable("PLAIT_TRACE_MIB", 1, 1 << 20).value_or(256);
  return make_file_tracer(TraceFile(path), most_mib << 20U);
}

Trace::Trace(const std::string& path) {
  if (path.empty()) throw Error(ErrorKind::invalid_argument, "the path of a trace is empty");
  tracer_ = open_tracer({.trace = path});
}

void Trace::add(std::string track, std::string name, Time begin, Time end) const {
  tracer_->record(
      {.label = share_label(
           {.kind = TraceLabel::Kind::stream, .track = std::move(track), .name = std::move(name)}),
       .begin = begin,
       .end = end});
}

void Trace::flush() const { tracer_->flush(); }

Tap trace_bus(Tracer& tracer) {
  return [trace = std::make_shared<BusTrace>(tracer)](const SentMessage& sent) {
    trace->record(sent);
  };
}

}  // namespace plait
