#include "apps/python/group.hpp"

#include <pthread.h>

#include <algorithm>
#include <set>
#include <thread>

#include "apps/python/signals.hpp"

namespace plait::python {

struct OpenGroups {
  std::mutex mutex;
  std::set<Group*> groups;
};

namespace {

using namespace std::chrono_literals;

bool has_ended(const Event& event) {
  try {
    return event.poll();
  } catch (const Error&) {
    return true;
  }
}

/// Never destroyed, since Python may drop a group at any point of its exit. A forked child starts
/// with a new one.
OpenGroups& open_groups() {
  static OpenGroups* all = [] {
    ::pthread_atfork(nullptr, nullptr, [] { all = new OpenGroups; });
    return new OpenGroups;
  }();
  return *all;
}

}  // namespace

Group::Group(const Runtime& runtime, Communicator communicator)
    : runtime_(runtime),
      home_(&open_groups()),
      communicator_(std::move(communicator)),
      collectives_(runtime) {
  const std::scoped_lock lock(open_groups().mutex);
  open_groups().groups.insert(this);
}

Group::~Group() {
  close();
  const std::scoped_lock lock(open_groups().mutex);
  open_groups().groups.erase(this);
}

void Group::close_all() noexcept {
  const Clock::time_point deadline = Clock::now() + grace;
  const std::scoped_lock lock(open_groups().mutex);
  for (Group* group : open_groups().groups) group->close(deadline);
}

bool Group::is_inherited() const { return home_ != &open_groups(); }

Group::Use::Use(Group& group) {
  if (group.is_inherited()) {
    throw Error(ErrorKind::invalid_argument,
                "this group belongs to the process that forked this one; a child must join a group "
                "of its own");
  }
  lock_ = std::shared_lock(group.open_mutex_);
  if (!group.communicator_) throw Error(ErrorKind::invalid_argument, "this group has been closed");
}

Group::Turn::Turn(Group& group) : group_(group), lock_(group.turn_mutex_, std::try_to_lock) {
  while (!lock_ && !lock_.try_lock_for(100ms)) {
    if (!signal_handler_raised()) continue;
    group.communicator_->abort();
    throw Error(ErrorKind::aborted, "the wait for another thread's collective was interrupted");
  }
  if (std::exchange(group.turn_taken_, true)) {
    throw Error(ErrorKind::invalid_argument,
                "a signal handler called a collective while another one was waiting on the same "
                "group; set a flag there, and make the call afterwards");
  }
}

void Group::in_turn(const std::function<void()>& act) {
  const Use use(*this);
  const Turn turn(*this);
  act();
}

Group::Lane& Group::idle_lane() {
  const auto idle = std::ranges::find_if(lanes_, has_ended, &Lane::last);
  if (idle == lanes_.end()) return lanes_.emplace_back(Lane{Stream(runtime_)});
  lanes_.splice(lanes_.end(), lanes_, idle);
  return *idle;
}

void Group::abort() {
  if (is_inherited()) return;
  const std::shared_lock lock(open_mutex_);
  if (communicator_) communicator_->abort();
}

Event Group::record() {
  if (is_inherited()) return {};
  const std::shared_lock open(open_mutex_);
  const std::scoped_lock turn(turn_mutex_);
  return last_collective_ = collectives_ ? collectives_->record() : Event();
}

/// With `open_mutex_` to itself.
bool Group::is_idle() {
  return has_ended(last_collective_) && std::ranges::all_of(lanes_, has_ended, &Lane::last);
}

void Group::close(Clock::time_point deadline) noexcept {
  if (is_inherited()) return;
  for (bool aborted = false;; std::this_thread::sleep_for(1ms)) {
    if (const std::unique_lock lock(open_mutex_, std::try_to_lock);
        lock && (Clock::now() >= deadline || is_idle())) {
      // First, since it aborts the other ranks only for a collective, and a stream for any call.
      communicator_.reset();
      lanes_.clear();
      collectives_.reset();
      return;
    }
    const auto now = Clock::now();
    // By now the call in the way is this thread's own, which a signal handler has interrupted.
    if (now >= deadline + 5s) return;
    if (now >= deadline + 100ms && !std::exchange(aborted, true)) abort();
  }
}

}  // namespace plait::python
