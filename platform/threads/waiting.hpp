#pragma once

// How Plait waits: a brief spin, then yielding, then sleep.

#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>

#include "interfaces/host/resumable.hpp"
#include "interfaces/host/scheduler.hpp"

namespace plait {

/// Blocked steps before the first yield, when the peers have cores of their own: some microseconds.
inline constexpr int spins_with_own_core = 256;

/// Tells a driver when work has been blocked for long enough to sleep. That is several times what a
/// wake-up takes, or else two ranks could keep sending each other to sleep.
class Patience {
 public:
  void renew() { ends_ = never; }

  bool has_run_out(TimePoint now) {
    if (ends_ == never) ends_ = now + std::chrono::milliseconds(1);
    return now >= ends_;
  }

 private:
  TimePoint ends_ = never;
};

inline void relax_cpu() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Steps `work`, which is shaped like a `Resumable`, on this thread until it is done.
template <class Work>
void drive(Work& work, Scheduler& scheduler, int spins = 0) {
  int spins_left = spins;
  Patience patience;
  for (Progress progress = work.step(); progress != Progress::done;) {
    if (progress == Progress::advanced) {
      spins_left = spins;
      patience.renew();
    } else if (spins_left > 0) {
      --spins_left;
      relax_cpu();
    } else if (const TimePoint now = scheduler.now(); !patience.has_run_out(now)) {
      std::this_thread::yield();
    } else {
      const std::uint32_t rings = scheduler.rings();
      const TimePoint deadline = work.prepare_to_sleep(now);
      progress = work.step();
      if (progress != Progress::blocked) continue;
      scheduler.sleep(deadline, rings);
    }
    progress = work.step();
  }
}

/// Waits until `holds()`, and says whether that was before the deadline. Whoever makes it true must
/// ring the doorbell afterwards.
template <class Condition>
bool wait_until(Scheduler& scheduler, TimePoint deadline, Condition holds) {
  while (true) {
    const std::uint32_t rings = scheduler.rings();
    if (holds()) return true;
    if (scheduler.now() >= deadline) return false;
    scheduler.sleep(deadline, rings);
  }
}

/// The same, but it runs `check` now and then, which may throw.
template <class Condition>
bool wait_until(Scheduler& scheduler, TimePoint deadline, Condition holds,
                const std::function<void()>& check) {
  constexpr Milliseconds pulse_time{100};
  while (check && scheduler.now() + pulse_time < deadline) {
    if (wait_until(scheduler, scheduler.now() + pulse_time, holds)) return true;
    check();
  }
  return wait_until(scheduler, deadline, holds);
}

}  // namespace plait
