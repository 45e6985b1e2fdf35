#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>
#include <vector>

#include "plait/plait.hpp"

namespace plait::python {

struct OpenGroups;

/// A communicator as Python programs expect it: any thread may call, collectives run in the order
/// of the calls, and each send or receive goes on by itself.
class Group {
 public:
  Group(const Runtime& runtime, Communicator communicator);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  virtual ~Group();

  /// `make(communicator, how)` makes one or more collective calls, and returns the last one's
  /// event. Unless `queued`, they have ended by then.
  template <class Make>
  Event collective(bool queued, CallOptions how, Make make) {
    const Use use(*this);
    const Turn turn(*this);
    if (!queued) {
      await_copies();
      return make(*communicator_, how);
    }
    how.stream = &*collectives_;
    return last_collective_ = make(*communicator_, how);
  }

  // For `make`, to give its copies their place among the group's calls. `step` is as for
  // `Stream::run`, and with a stream in `how` it may run after these have returned.
  void before_call(const CallOptions& how, const std::function<bool()>& step);
  Event after_call(const CallOptions& how, std::function<bool()> step);
  /// As `before_call`, but false leaves the work to the caller. The earlier calls have then ended.
  bool queue_if_busy(const CallOptions& how, const std::function<bool()>& step);
  /// For a `make` that is not queued, and reads the program's memory by itself.
  void await_queued() { last_collective_.wait(); }

  /// `start(communicator)` starts a send or receive, and returns its event.
  template <class Start>
  Event transfer(Start start) {
    const Use use(*this);
    Event event = start(*communicator_);
    note_transfer(event);
    return event;
  }

  /// For a graph, which makes its collective calls by itself. It is virtual so that it runs in the
  /// extension module that made the group, since each has its own list of open groups.
  virtual void in_turn(const std::function<void()>& act);
  /// Only for the `act` of `in_turn`.
  Communicator& communicator_in_turn() { return communicator_.value(); }

  /// For what any thread may ask of a communicator at any time.
  template <class Ask>
  auto ask(Ask question) {
    const Use use(*this);
    return question(*communicator_);
  }

  void abort();
  /// Ends when the collectives that are queued now have.
  Event record();
  /// Leaves the group, and refuses later calls. What is pending gets a moment, and is then aborted.
  void close() noexcept { close(Clock::now() + grace); }
  /// For the end of the process. Otherwise the other ranks would take it for a death.
  static void close_all() noexcept;

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds grace{2};

  /// Keeps the communicator from being closed.
  class Use {
   public:
    explicit Use(Group& group);

   private:
    std::shared_lock<std::shared_mutex> lock_;
  };

  /// Waits for other threads' collectives, or for Ctrl-C. Refuses a signal handler that has
  /// interrupted a collective, and would wait for itself.
  class Turn {
   public:
    explicit Turn(Group& group);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { group_.turn_taken_ = false; }

   private:
    Group& group_;
    std::unique_lock<std::recursive_timed_mutex> lock_;
  };

  /// A forked child must take none of the locks, since it may have inherited them as taken.
  [[nodiscard]] bool is_inherited() const;
  /// The communicator orders its calls, but knows nothing of the copies between them.
  void await_copies();
  void note_transfer(const Event& event);
  bool is_idle();
  void close(Clock::time_point deadline) noexcept;

  Runtime runtime_;
  /// Tells the process that made the group from its forked children, without a system call.
  OpenGroups* home_;
  std::shared_mutex open_mutex_;
  std::optional<Communicator> communicator_;
  std::recursive_timed_mutex turn_mutex_;
  bool turn_taken_ = false;
  std::optional<Stream> collectives_;
  Event last_collective_;
  std::optional<Event> last_copy_;
  std::mutex transfers_mutex_;
  std::vector<Event> transfers_;  // All that are under way, and some that have ended.
  std::size_t transfers_to_prune_at_ = 0;
};

}  // namespace plait::python
