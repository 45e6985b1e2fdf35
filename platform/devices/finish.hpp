#pragma once

#include "interfaces/device/device.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {

/// Blocks the calling thread until the ticket is done. Throws the queue's fault.
inline void finish(Queue& queue, Ticket ticket, Scheduler& scheduler) {
  struct Wait {
    Queue& queue;
    Ticket ticket;

    Progress step() { return queue.poll(ticket) ? Progress::done : Progress::blocked; }
    TimePoint prepare_to_sleep(TimePoint /*now*/) {
      queue.request_wake(ticket);
      return never;
    }
  };
  Wait wait{queue, ticket};
  drive(wait, scheduler);
}

}  // namespace plait
