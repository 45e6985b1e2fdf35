// Only the handler takes events from the channel, and it rings afterwards. So no event is consumed
// without a ring, and a request that the handler's own overrides is made again by the sleeper.

#include "platform/verbs/completion_queue.hpp"

#include <fcntl.h>

#include "platform/os/system_error.hpp"

namespace plait::verbs {

CompletionQueue::CompletionQueue(const Adapter& adapter, int capacity, Network& network,
                                 Scheduler& scheduler)
    : scheduler_(scheduler),
      channel_(own(::ibv_create_comp_channel(adapter.context()), "create a completion channel")),
      queue_(own(::ibv_create_cq(adapter.context(), capacity, nullptr, channel_.get(), 0),
                 "create a completion queue")),
      readiness_(network.watch(channel_->fd)) {
  if (::fcntl(channel_->fd, F_SETFL, O_NONBLOCK) != 0) {
    throw_system_error("make a completion channel non-blocking");
  }
  const std::scoped_lock lock(guard_->mutex);
  listen();
}

CompletionQueue::~CompletionQueue() {
  const std::scoped_lock lock(guard_->mutex);
  guard_->alive = false;
}

std::span<const ibv_wc> CompletionQueue::poll(std::span<ibv_wc> room) {
  const int count = ::ibv_poll_cq(get(), static_cast<int>(room.size()), room.data());
  if (count < 0) throw_system_error("poll a completion queue", EIO);
  return room.first(count);
}

void CompletionQueue::request_wake() {
  const std::scoped_lock lock(guard_->mutex);
  if (handler_failure_) std::rethrow_exception(handler_failure_);
  check(::ibv_req_notify_cq(get(), /*solicited_only=*/0), "ask for a completion event");
}

void CompletionQueue::listen() {
  check(::ibv_req_notify_cq(get(), /*solicited_only=*/1), "ask for a completion event");
  readiness_->when_readable([this, guard = guard_] {
    const std::scoped_lock lock(guard->mutex);
    if (!guard->alive) return;
    try {
      take_events();
      listen();
    } catch (...) {
      handler_failure_ = std::current_exception();
    }
    scheduler_.ring();
  });
}

void CompletionQueue::take_events() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (::ibv_get_cq_event(channel_.get(), &queue, &context) == 0) ::ibv_ack_cq_events(queue, 1);
  if (errno != EAGAIN && errno != EINTR) throw_system_error("read a completion event");
}

}  // namespace plait::verbs
