#include "bus/mailbox.hpp"

#include <concurrentqueue.h>

#include <atomic>
#include <map>
#include <new>
#include <utility>

namespace plait {

struct Mailbox::State {
  using Ticketed = std::pair<std::uint64_t, Message>;

  // With producer tokens, or two consumers at a time, the queue has races that TSan reports.
  moodycamel::ConcurrentQueue<Ticketed> queue{0};
  std::atomic<std::uint64_t> tickets = 0;
  std::atomic<std::uint64_t> lost_tickets = 0;
  std::uint64_t next_ticket = 0;
  std::map<std::uint64_t, Message> early;
};

Mailbox::Mailbox() : state_(std::make_unique<State>()) {}
Mailbox::~Mailbox() = default;

void Mailbox::post(Message message) {
  if (!state_->queue.enqueue({state_->tickets.fetch_add(1), std::move(message)})) {
    state_->lost_tickets.fetch_add(1);
    throw std::bad_alloc();
  }
}

std::optional<Message> Mailbox::take() {
  State& state = *state_;
  State::Ticketed item;
  while (!state.early.contains(state.next_ticket)) {
    if (state.queue.try_dequeue(item)) {
      if (item.first <= state.next_ticket) {
        state.next_ticket = std::max(state.next_ticket, item.first + 1);
        return std::move(item.second);
      }
      state.early.insert(std::move(item));
    } else if (!state.early.empty() && state.lost_tickets.load() > 0) {
      state.lost_tickets.fetch_sub(1);
      ++state.next_ticket;
    } else {
      return std::nullopt;
    }
  }
  return std::move(state.early.extract(state.next_ticket++).mapped());
}

}  // namespace plait
