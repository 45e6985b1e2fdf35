#include "apps/python/group.hpp"

#include <pthread.h>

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

void run_here(const std::function<bool()>& step) {
  while (!step()) {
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
  await_copies();
  act();
}

void Group::await_copies() {
  // A copy that has failed is behind a failed call, whose error the next call gets by itself.
  if (last_copy_ && !has_ended(*last_copy_)) last_copy_->wait();
  last_copy_.reset();
}

bool Group::queue_if_busy(const CallOptions& how, const std::function<bool()>& step) {
  if (has_ended(last_collective_)) return false;
  if (how.stream == nullptr) {
    await_queued();
    return false;
  }
  last_collective_ = how.stream->run(step);
  return true;
}

void Group::before_call(const CallOptions& how, const std::function<bool()>& step) {
  if (!queue_if_busy(how, step)) run_here(step);
}

Event Group::after_call(const CallOptions& how, std::function<bool()> step) {
  if (how.stream != nullptr) return last_copy_.emplace(how.stream->run(std::move(step)));
  run_here(step);
  return {};
}

void Group::note_transfer(const Event& event) {
  const std::scoped_lock lock(transfers_mutex_);
  if (transfers_.size() >= transfers_to_prune_at_) {
    std::erase_if(transfers_, has_ended);
    transfers_to_prune_at_ = 2 * transfers_.size();
  }
  transfers_.push_back(event);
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
  while (!transfers_.empty() && has_ended(transfers_.back())) transfers_.pop_back();
  return transfers_.empty() && has_ended(last_collective_);
}

void Group::close(Clock::time_point deadline) noexcept {
  if (is_inherited()) return;
  for (bool aborted = false;; std::this_thread::sleep_for(1ms)) {
    if (const std::unique_lock lock(open_mutex_, std::try_to_lock);
        lock && (Clock::now() >= deadline || is_idle())) {
      // First, since it aborts the other ranks only for a collective, and a stream for any call.
      communicator_.reset();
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
