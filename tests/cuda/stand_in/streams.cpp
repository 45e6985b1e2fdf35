// Streams, events, and the graphs that streams capture.

#include "tests/cuda/stand_in/streams.hpp"

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "tests/cuda/stand_in/calls.hpp"

namespace plait::stand_in {
namespace {

enum CaptureMode : int { global_mode, thread_mode, relaxed_mode };

struct Graph {
  std::vector<Step> steps;
  bool has_memory_steps = false;
  /// Expires with the latest executable graph that was made of it.
  std::weak_ptr<void> instance;
};

struct ExecutableGraph {
  std::vector<Step> steps;
  Ticket last = {};
};

struct Stream;

struct Capture {
  Stream* origin;
  int mode;
  std::thread::id thread = std::this_thread::get_id();
  Graph graph = {};
  bool is_invalid = false;
  bool has_ended = false;
};

/// A point in a capture, with the steps that are known to come before it.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::set<std::size_t> steps = {};

  [[nodiscard]] bool is_active() const { return capture && !capture->has_ended; }
};

long latest_stream = 0;

struct Stream {
  int card = 0;
  bool waits_for_legacy = false;
  long number = ++latest_stream;
  Ticket last = {};
  CapturePoint point = {};
};

struct Event {
  int card;
  bool has_timing;
  Ticket work = {};
  CapturePoint point = {};
};

struct Streams {
  std::map<int, Stream> legacy;
  std::map<std::pair<std::thread::id, int>, Stream> of_threads;
  /// Those that the legacy stream waits for.
  std::set<Stream*> blocking;
  std::set<Capture*> captures;
};

thread_local int capture_mode = global_mode;

Streams& streams() { return lasting<Streams>(); }
Stream& legacy_stream() { return streams().legacy[current_card()]; }

Stream& stream_of(void* handle) {
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  if (number <= 1) return legacy_stream();
  if (number == 2) {
    const Stream fresh{current_card(), true};
    Stream& own = streams()
                      .of_threads.try_emplace({std::this_thread::get_id(), fresh.card}, fresh)
                      .first->second;
    streams().blocking.insert(&own);
    return own;
  }
  Stream& stream = *handles<Stream>()[handle];
  require(stream.card == current_card(), invalid_handle, "the stream is of another context");
  return stream;
}

[[noreturn]] void invalidate(Capture& capture, int code, const char* reason) {
  capture.is_invalid = true;
  throw Refusal{code, reason};
}

/// What new work on it has to wait for.
std::vector<Ticket> backlog_of(Stream& stream) {
  if (stream.point.is_active())
    invalidate(*stream.point.capture, capture_unsupported, "the stream is capturing");
  std::vector<Ticket> backlog{stream.last};
  if (stream.waits_for_legacy) backlog.push_back(legacy_stream().last);
  if (&stream != &legacy_stream()) return backlog;
  for (Stream* other : streams().blocking) {
    if (other->card != current_card()) continue;
    if (other->point.is_active())
      invalidate(*other->point.capture, capture_implicit, "a blocking stream is capturing");
    backlog.push_back(other->last);
  }
  return backlog;
}

void append(Stream& stream, Step step, const Ticket& also_after = {}) {
  std::vector<Ticket> earlier = backlog_of(stream);
  earlier.push_back(also_after);
  stream.last = submit(std::move(step), earlier);
}

Ticket work_of(void* handle) {
  const Event& event = *handles<Event>()[handle];
  if (event.point.is_active())
    invalidate(*event.point.capture, captured_event, "the event is part of a capture");
  require(!event.point.capture, invalid_value, "the event was last recorded in a capture");
  require_no_strict_capture();
  return event.work;
}

}  // namespace

void enqueue(void* handle, Step step) {
  Stream& stream = stream_of(handle);
  if (!stream.point.is_active()) return append(stream, std::move(step));
  Capture& capture = *stream.point.capture;
  require(!capture.is_invalid, capture_invalidated);
  stream.point.steps.insert(capture.graph.steps.size());
  capture.graph.steps.push_back(std::move(step));
}

bool is_capturing(void* stream) { return stream_of(stream).point.is_active(); }

void note_memory_step(void* stream) {
  if (is_capturing(stream)) stream_of(stream).point.capture->graph.has_memory_steps = true;
}

long number_of(void* stream) { return stream_of(stream).number; }

void synchronize(void* stream) {
  for (const Ticket& work : backlog_of(stream_of(stream))) await(work);
}

void require_no_strict_capture() {
  if (capture_mode == relaxed_mode) return;
  for (Capture* capture : streams().captures) {
    const bool is_own = capture->thread == std::this_thread::get_id();
    if (is_own ? capture->mode != relaxed_mode
               : capture->mode == global_mode && capture_mode == global_mode)
      invalidate(*capture, capture_unsupported, "it is not allowed during a capture");
  }
}

// NOLINTBEGIN(readability-identifier-naming)

PLAIT_ENTRY int cuStreamCreate(void** handle, unsigned flags) {
  return serve(__func__, Needs::context, [&] {
    require(flags <= 1, invalid_value, "unknown flags");
    Stream* stream =
        handles<Stream>().add(std::make_shared<Stream>(Stream{current_card(), flags == 0}));
    if (flags == 0) streams().blocking.insert(stream);
    *handle = stream;
  });
}

PLAIT_ENTRY int cuStreamDestroy_v2(void* handle) {
  return serve(__func__, Needs::context, [&] {
    require(!is_capturing(handle), capture_unsupported, "the stream is capturing");
    streams().blocking.erase(static_cast<Stream*>(handle));
    handles<Stream>().remove(handle);
  });
}

PLAIT_ENTRY int cuStreamSynchronize(void* stream) {
  return serve(__func__, Needs::context, [&] {
    require_no_strict_capture();
    synchronize(stream);
  });
}

PLAIT_ENTRY int cuStreamQuery(void* stream) {
  return serve(__func__, Needs::context, [&] {
    require_no_strict_capture();
    require(std::ranges::all_of(backlog_of(stream_of(stream)), is_done), not_ready);
  });
}

PLAIT_ENTRY int cuCtxSynchronize() {
  return serve(__func__, Needs::context, [&] {
    if (!streams().captures.empty())
      invalidate(**streams().captures.begin(), capture_unsupported, "a stream is capturing");
    await_all();
  });
}

PLAIT_ENTRY int cuLaunchHostFunc(void* stream, void (*function)(void*), void* argument) {
  return serve(__func__, Needs::context, [&] {
    enqueue(stream, {[=] { function(argument); }, true});
  });
}

PLAIT_ENTRY int cuEventCreate(void** event, unsigned flags) {
  return serve(__func__, Needs::context, [&] {
    require(flags < 4, not_supported, "the stand-in's events are of one process");
    *event =
        handles<Event>().add(std::make_shared<Event>(Event{current_card(), (flags & 2U) == 0}));
  });
}

PLAIT_ENTRY int cuEventDestroy_v2(void* event) {
  return serve(__func__, Needs::context, [&] { handles<Event>().remove(event); });
}

PLAIT_ENTRY int cuEventRecord(void* event_handle, void* stream_handle) {
  return serve(__func__, Needs::context, [&] {
    Event& event = *handles<Event>()[event_handle];
    Stream& stream = stream_of(stream_handle);
    require(event.card == current_card(), invalid_handle, "the event is of another context");
    event.point = stream.point.is_active() ? stream.point : CapturePoint{};
    if (stream.point.is_active()) return;
    append(stream, {});
    event.work = stream.last;
  });
}

PLAIT_ENTRY int cuStreamWaitEvent(void* stream_handle, void* event_handle, unsigned flags) {
  return serve(__func__, Needs::context, [&] {
    require(flags == 0, not_supported, "the stand-in has no external events");
    const Event& event = *handles<Event>()[event_handle];
    Stream& stream = stream_of(stream_handle);
    if (stream.point.is_active() && stream.point.capture != event.point.capture)
      invalidate(*stream.point.capture, capture_isolation, "the event is outside the capture");
    if (!event.point.capture) return append(stream, {}, event.work);
    require(event.point.is_active(), invalid_value, "the event was last recorded in a capture");
    if (&stream == &legacy_stream())
      invalidate(*event.point.capture, capture_implicit, "the legacy stream cannot capture");
    if (!stream.point.is_active()) stream.point = event.point;
    stream.point.steps.insert(event.point.steps.begin(), event.point.steps.end());
  });
}

PLAIT_ENTRY int cuEventQuery(void* event) {
  return serve(__func__, Needs::context, [&] { require(is_done(work_of(event)), not_ready); });
}

PLAIT_ENTRY int cuEventSynchronize(void* event) {
  return serve(__func__, Needs::context, [&] { await(work_of(event)); });
}

PLAIT_ENTRY int cuEventElapsedTime(float* milliseconds, void* first, void* second) {
  return serve(__func__, Needs::context, [&] {
    for (void* event : {first, second}) {
      require(handles<Event>()[event]->has_timing && work_of(event), invalid_handle,
              "the event has no time");
      require(is_done(work_of(event)), not_ready);
    }
    using Milliseconds = std::chrono::duration<float, std::milli>;
    *milliseconds = Milliseconds(work_of(second)->end - work_of(first)->end).count();
  });
}

PLAIT_ENTRY int cuThreadExchangeStreamCaptureMode(int* mode) {
  return serve(__func__, Needs::start, [&] {
    require(*mode >= global_mode && *mode <= relaxed_mode, invalid_value, "unknown mode");
    std::swap(*mode, capture_mode);
  });
}

PLAIT_ENTRY int cuStreamIsCapturing(void* handle, int* status) {
  return serve(__func__, Needs::context, [&] {
    const Stream& stream = stream_of(handle);
    const auto captures = [](const Stream* other) { return other->point.is_active(); };
    require(&stream != &legacy_stream() || std::ranges::none_of(streams().blocking, captures),
            capture_implicit, "a blocking stream is capturing");
    *status = !stream.point.is_active() ? 0 : stream.point.capture->is_invalid ? 2 : 1;
  });
}

PLAIT_ENTRY int cuStreamBeginCapture_v2(void* handle, int mode) {
  return serve(__func__, Needs::context, [&] {
    Stream& stream = stream_of(handle);
    require(&stream != &legacy_stream(), capture_unsupported, "the legacy stream cannot capture");
    require(!stream.point.is_active(), illegal_state, "the stream is capturing already");
    stream.point = {std::make_shared<Capture>(Capture{&stream, mode})};
    streams().captures.insert(stream.point.capture.get());
  });
}

PLAIT_ENTRY int cuStreamEndCapture(void* handle, void** graph) {
  return serve(__func__, Needs::context, [&] {
    Stream& stream = stream_of(handle);
    *graph = nullptr;
    require(stream.point.is_active(), illegal_state, "the stream is not capturing");
    Capture& capture = *stream.point.capture;
    require(capture.origin == &stream, capture_unmatched, "another stream began the capture");
    require(capture.mode == relaxed_mode || capture.thread == std::this_thread::get_id(),
            capture_wrong_thread, "another thread began the capture");
    capture.has_ended = true;
    streams().captures.erase(&capture);
    auto made = std::make_shared<Graph>(std::move(capture.graph));
    require(!capture.is_invalid, capture_invalidated);
    require(stream.point.steps.size() == made->steps.size(), capture_unjoined,
            "another stream has captured work that this one has not waited for");
    *graph = handles<Graph>().add(made);
  });
}

PLAIT_ENTRY int cuGraphInstantiateWithFlags(void** executable, void* handle,
                                            unsigned long long /*flags*/) {
  return serve(__func__, Needs::context, [&] {
    Graph& graph = *handles<Graph>()[handle];
    require(!graph.has_memory_steps || graph.instance.expired(), not_supported,
            "a graph that allocates can have only one instance");
    auto made = std::make_shared<ExecutableGraph>(ExecutableGraph{graph.steps});
    graph.instance = made;
    *executable = handles<ExecutableGraph>().add(made);
  });
}

PLAIT_ENTRY int cuGraphDestroy(void* graph) {
  return serve(__func__, Needs::context, [&] { handles<Graph>().remove(graph); });
}

PLAIT_ENTRY int cuGraphLaunch(void* executable, void* handle) {
  return serve(__func__, Needs::context, [&] {
    ExecutableGraph& graph = *handles<ExecutableGraph>()[executable];
    Stream& stream = stream_of(handle);
    append(stream, {}, graph.last);
    for (const Step& step : graph.steps) append(stream, step);
    graph.last = stream.last;
  });
}

PLAIT_ENTRY int cuGraphExecDestroy(void* executable) {
  return serve(__func__, Needs::context, [&] { handles<ExecutableGraph>().remove(executable); });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace plait::stand_in
