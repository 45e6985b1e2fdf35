#include "components/dispatcher/graph/team_run.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>

#include "platform/threads/waiting.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;

/// Nobody wakes a member, so one that has long been idle, as when a peer is late, takes naps.
void assist(Queue& queue, int seat, Scheduler& scheduler, const std::atomic<bool>& is_over) {
  int spins_left = spins_with_own_core;
  TimePoint idle_since = never;
  while (!is_over.load()) {
    if (queue.help(seat)) {
      spins_left = spins_with_own_core;
      idle_since = never;
    } else if (spins_left > 0) {
      --spins_left;
      relax_cpu();
    } else {
      const TimePoint now = scheduler.now();
      idle_since = std::min(idle_since, now);
      if (now - idle_since < 2ms) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min<TimePoint::duration>((now - idle_since) / 32, 5ms));
      }
    }
  }
}

}  // namespace

void run_with_team(const Team& team, int seats, Queue& queue, Scheduler& scheduler,
                   const std::function<void()>& drive) {
  std::atomic<bool> is_over = false;
  std::exception_ptr error;
  const auto lead = [&] {
    try {
      drive();
    } catch (...) {
      error = std::current_exception();
    }
    is_over = true;
  };
  const auto work = [&](int member) {
    if (member == 0) lead();
    if (member > 0 && member < seats) assist(queue, member, scheduler, is_over);
  };
  team(std::cref(work));
  if (!is_over) lead();
  if (error) std::rethrow_exception(error);
}

}  // namespace plait
