#include "platform/trace/file_tracer.hpp"

#include <cxxabi.h>
#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "platform/os/signals_blocked.hpp"
#include "platform/os/system_error.hpp"
#include "platform/trace/event_printer.hpp"

// Names this library to the C runtime, which runs its exit handlers before unloading it.
[[gnu::visibility("hidden")]] extern void* this_library asm("__dso_handle");

namespace plait {
namespace {

using namespace std::chrono_literals;
using Steady = std::chrono::steady_clock;

constexpr std::size_t most_unwritten_events = 65536;
constexpr std::size_t room_for_notices = 1024;
/// With this many the writer does not wait for the end of its period.
constexpr std::size_t hurry_at_events = most_unwritten_events / 8;
/// Room for the mark that an arrival may lead to.
constexpr std::size_t mark_bytes = 200;
constexpr auto write_period = 100ms;
/// Nobody waits for a writer that has been at the file for longer.
constexpr auto stuck_after = 2s;

/// When the wall clock showed `unix_ns`; or now, if this host's is so far behind that it has not.
TimePoint origin_of(std::int64_t unix_ns) {
  TimePoint origin;
  auto least_doubt = Steady::duration::max();
  for (int attempt = 0; attempt < 8; ++attempt) {
    const TimePoint before = Steady::now();
    const auto wall = std::chrono::system_clock::now().time_since_epoch();
    const auto doubt = Steady::now() - before;
    if (doubt >= least_doubt) continue;
    least_doubt = doubt;
    origin = before + doubt / 2 - std::max(wall - std::chrono::nanoseconds(unix_ns), 0ns);
  }
  return origin;
}

/// What a tracer shares with its thread, which it leaves behind if the file is stuck.
class Writer {
 public:
  Writer(TraceFile file, std::uint64_t most_file_bytes)
      : file_(std::move(file)),
        most_file_bytes_(most_file_bytes),
        origin_(origin_of(file_.unix_ns())) {
    for (auto* events : {&unwritten_, &taken_})
      events->reserve(most_unwritten_events + room_for_notices);
  }

  void record(TraceEvent event) {
    const bool is_notice = event.label->kind == TraceLabel::Kind::notice;
    const std::scoped_lock lock(mutex_);
    if (unwritten_.size() >= most_unwritten_events + (is_notice ? room_for_notices : 0)) {
      ++overflow_;
      return;
    }
    unwritten_.push_back(std::move(event));
    ++recorded_;
    if (unwritten_.size() == 1 || unwritten_.size() == hurry_at_events) has_work_.notify_one();
  }

  /// False if the file is stuck.
  bool flush() {
    if (!birthplace_.is_here()) return false;
    std::unique_lock lock(mutex_);
    const std::uint64_t wanted = wanted_ = recorded_;
    has_work_.notify_one();
    while (handled_ < wanted) {
      if (at_file_since_ < Steady::now() - stuck_after) return false;
      has_written_.wait_for(lock, 50ms);
    }
    return true;
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    stops_ = true;
    has_work_.notify_one();
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [this] { return stops_ || !unwritten_.empty(); });
      has_work_.wait_for(lock, write_period, [this] {
        return stops_ || wanted_ > handled_ || unwritten_.size() >= hurry_at_events;
      });
      if (stops_) return;
      std::swap(taken_, unwritten_);
      const std::uint64_t recorded = recorded_;
      const std::int64_t overflow = std::exchange(overflow_, 0);
      lock.unlock();
      try {
        write_taken(overflow);
      } catch (const std::bad_alloc&) {
        untold_drops_ += std::ssize(taken_);
      }
      taken_.clear();
      lock.lock();
      handled_ = recorded;
      at_file_since_ = never;
      has_written_.notify_all();
    }
  }

 private:
  static TraceEvent drop_notice(const std::string& why, std::int64_t events) {
    return {.label = share_label({.track = "trace",
                                  .name = "dropped",
                                  .texts = {{"why", why}},
                                  .number_names = {"events"}}),
            .begin = Steady::now(),
            .numbers = {events}};
  }

  /// A runtime that has only sent bus messages may yet fail to start, so those do not replace an
  /// earlier trace. Events are held back until this succeeds.
  bool enter_file() {
    const bool has_worked = std::ranges::any_of(
        taken_, [](const TraceEvent& event) { return event.label->kind != TraceLabel::Kind::bus; });
    const auto enter = [&] { return file_.enter(); };
    if (go_to_file() && (has_worked || !file_.holds_earlier_trace()) && at_file(enter)) {
      printer_.emplace(file_.runtime_number(), origin_);
      taken_.insert(taken_.begin(), held_back_.begin(), held_back_.end());
      held_back_ = {};
      return true;
    }
    const auto room = static_cast<std::ptrdiff_t>(most_unwritten_events - held_back_.size());
    const std::ptrdiff_t kept = std::min(std::ssize(taken_), room);
    held_back_.insert(held_back_.end(), taken_.begin(), taken_.begin() + kept);
    untold_drops_ += std::ssize(taken_) - kept;
    return false;
  }

  void write_taken(std::int64_t overflow) {
    untold_drops_ += overflow;
    if (!printer_ && !enter_file()) return;
    if (is_full_) {
      untold_drops_ += static_cast<std::int64_t>(std::erase_if(taken_, [](const TraceEvent& event) {
        return event.label->kind != TraceLabel::Kind::notice;
      }));
    } else if (overflow > 0) {
      taken_.push_back(drop_notice("they came faster than they could be written", overflow));
    }
    const PrintedEvents printed = printer_->print(taken_);
    const bool is_written = write(printed, /*may_grow=*/true) || write(printed, /*may_grow=*/false);
    untold_drops_ = is_written ? 0 : untold_drops_ + printed.notice_count + printed.ordinary_count;
  }

  /// Unless the file `may_grow` by much, only the notices go in.
  bool write(const PrintedEvents& printed, bool may_grow) {
    return at_file([&] {
      return file_.take_turn([&](TraceFile::Turn& turn) { add(printed, may_grow, turn); });
    });
  }

  /// Repeats `attempt` while the file is busy.
  bool at_file(const std::function<TraceFile::Outcome()>& attempt) {
    TraceFile::Outcome outcome = TraceFile::Outcome::busy;
    while (outcome == TraceFile::Outcome::busy && go_to_file()) outcome = attempt();
    return outcome == TraceFile::Outcome::written;
  }

  bool go_to_file() {
    const std::scoped_lock lock(mutex_);
    at_file_since_ = std::min(at_file_since_, Steady::now());
    return !stops_;
  }

  void add(const PrintedEvents& printed, bool may_grow, TraceFile::Turn& turn) {
    TraceSummary summary(turn.summary);
    summary.dropped_events += untold_drops_;
    if (turn.file_bytes <= most_file_bytes_ + (most_file_bytes_ / 8)) {
      turn.events = printed.vital;
    } else {
      summary.dropped_events += printed.notice_count;
    }
    const std::size_t bytes = printed.ordinary.size() + (printed.arrivals.size() * mark_bytes);
    if (may_grow && turn.file_bytes + bytes <= most_file_bytes_) {
      turn.events += printed.ordinary;
      for (const Arrival& arrival : printed.arrivals) {
        if (const auto late = summary.add(arrival)) turn.events += print_mark(*late, arrival);
      }
    } else {
      summary.dropped_events += printed.ordinary_count;
      if (!std::exchange(is_full_, true)) {
        const std::string why =
            may_grow ? fmt::format("the file has reached {} MiB; raise PLAIT_TRACE_MIB",
                                   most_file_bytes_ >> 20U)
                     : "a write has failed; the disk may be full";
        const std::array notice{
            drop_notice("only notices follow, since " + why, printed.ordinary_count)};
        turn.events += printer_->print(notice).vital;
      }
    }
    turn.summary = summary.text();
  }

  Birthplace birthplace_;

  // The thread's own.
  TraceFile file_;
  std::uint64_t most_file_bytes_;
  TimePoint origin_;
  /// Once the runtime has entered the file.
  std::optional<EventPrinter> printer_;
  std::vector<TraceEvent> held_back_;
  std::vector<TraceEvent> taken_;
  std::int64_t untold_drops_ = 0;
  bool is_full_ = false;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_written_;
  std::vector<TraceEvent> unwritten_;
  std::int64_t overflow_ = 0;
  // Counts of events since the start.
  std::uint64_t recorded_ = 0;
  std::uint64_t wanted_ = 0;
  std::uint64_t handled_ = 0;
  TimePoint at_file_since_ = never;
  bool stops_ = false;
};

/// Python, for one, never destroys its runtime. Unlike `atexit`, this needs no global list.
void flush_at_exit(const std::shared_ptr<Writer>& writer) {
  using Watch = std::weak_ptr<Writer>;
  const auto flush = [](void* argument) {
    const std::unique_ptr<Watch> watch(static_cast<Watch*>(argument));
    if (const std::shared_ptr<Writer> alive = watch->lock()) alive->flush();
  };
  auto* watch = new Watch(writer);
  if (abi::__cxa_atexit(flush, watch, static_cast<void*>(&this_library)) != 0) delete watch;
}

class FileTracer final : public Tracer {
 public:
  explicit FileTracer(const std::shared_ptr<Writer>& writer) : writer_(writer) {
    flush_at_exit(writer);
    const SignalsBlocked blocked;
    thread_ = std::thread([writer] {
      ::pthread_setname_np(::pthread_self(), "plait-trace");
      writer->serve();
    });
  }
  FileTracer(const FileTracer&) = delete;
  FileTracer& operator=(const FileTracer&) = delete;
  ~FileTracer() override {
    const bool is_written = writer_->flush();
    writer_->stop();
    is_written ? thread_.join() : thread_.detach();
  }

  [[nodiscard]] TimePoint now() const override { return Steady::now(); }
  void record(TraceEvent event) noexcept override { writer_->record(std::move(event)); }
  void flush() noexcept override { writer_->flush(); }

  std::string next_name(const std::string& kind) override {
    const std::scoped_lock lock(names_mutex_);
    return fmt::format("{} {}", kind, ++name_counts_[kind]);
  }

 private:
  std::shared_ptr<Writer> writer_;
  std::thread thread_;
  std::mutex names_mutex_;
  std::map<std::string, std::uint64_t> name_counts_;
};

}  // namespace

std::unique_ptr<Tracer> make_file_tracer(TraceFile file, std::uint64_t most_file_bytes) {
  try {
    return std::make_unique<FileTracer>(std::make_shared<Writer>(std::move(file), most_file_bytes));
  } catch (const std::system_error& error) {
    throw_system_error("start the thread that writes the trace", error.code().value());
  }
}

}  // namespace plait
