#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <utility>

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
    if (!queued) return make(*communicator_, how);
    how.stream = &*collectives_;
    return last_collective_ = make(*communicator_, how);
  }

  /// The same for a send or receive.
  template <class Make>
  Event transfer(bool queued, CallOptions how, Make make) {
    const Use use(*this);
    if (!queued) return make(*communicator_, how);
    const std::scoped_lock lock(lanes_mutex_);
    Lane& lane = idle_lane();
    how.stream = &lane.stream;
    return lane.last = make(*communicator_, how);
  }

  /// For a graph, which makes its collective calls by itself. It is virtual so that it runs in the
  /// extension module that made the group, since each has its own list of open groups.
  virtual void in_turn(const std::function<void()>& act);
  /// Only for the `act` of `in_turn`.
  Communicator& communicator_in_turn() { return communicator_.value(); }

  /// For what any thread may ask a communicator at any time.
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

  struct Lane {
    Stream stream;
    Event last = {};
  };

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
  Lane& idle_lane();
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
  std::mutex lanes_mutex_;
  std::list<Lane> lanes_;  // The one used longest ago first.
};

}  // namespace plait::python
