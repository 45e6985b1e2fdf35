#include "platform/threads/yielder.hpp"

#include <sched.h>

#include <thread>

namespace plait {
namespace {

using namespace std::chrono_literals;

constexpr int turns_before_a_move = 4;
/// Where ranks outnumber cores no CPU is better, so moves must stay cheap beside the work.
constexpr auto time_between_moves = 1ms;

}  // namespace

void move_to_another_cpu() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(::sched_getcpu(), &others);
  if (CPU_COUNT(&others) > 0 && ::sched_setaffinity(0, sizeof others, &others) == 0)
    ::sched_setaffinity(0, sizeof allowed, &allowed);
}

void Yielder::yield(bool has_advanced) {
  const TimePoint start = std::chrono::steady_clock::now();
  turns_ = has_advanced && another_ran_ ? turns_ + 1 : 0;
  if (turns_ >= turns_before_a_move && start >= next_move_) {
    next_move_ = start + time_between_moves;
    move_to_another_cpu();
  }
  std::this_thread::yield();
  // A yield to nobody is shorter than this, and a computing thread's time slice is longer.
  const auto away = std::chrono::steady_clock::now() - start;
  another_ran_ = away > 5us && away < 500us;
}

}  // namespace plait
