#include "platform/threads/device_threads.hpp"

#include <fmt/core.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <system_error>
#include <utility>

#include "plait/error.hpp"
#include "platform/os/signals_blocked.hpp"
#include "platform/os/system_error.hpp"
#include "platform/threads/yielder.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;

/// After useful work a thread stays up this long, which spares a reply or the next call a wake-up.
constexpr auto linger = 50us;
/// A busy thread looks at sockets and timers this often.
constexpr auto poll_interval = 100us;

void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t seen, TimePoint deadline) {
  const auto since_boot = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
  const timespec until{.tv_sec = since_boot / 1'000'000'000, .tv_nsec = since_boot % 1'000'000'000};
  ::syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, seen, deadline == never ? nullptr : &until,
            nullptr, FUTEX_BITSET_MATCH_ANY);
}

void pin(std::thread& thread, int cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  if (cpu >= 0 && cpu < CPU_SETSIZE) CPU_SET(cpu, &only);
  if (::pthread_setaffinity_np(thread.native_handle(), sizeof only, &only) == 0) return;
  throw Error(ErrorKind::invalid_argument,
              fmt::format("device_cpus has {}, which is no CPU that this process may use", cpu));
}

}  // namespace

DeviceThreads::DeviceThreads(int count, int most, std::vector<int> cpus,
                             const LentThreads::Lender& lender)
    : reactor_(std::make_shared<Reactor>([this] { ring(); })),
      ids_(lender ? count : std::max(count, most)),
      cpus_(std::move(cpus)),
      are_lent_(lender != nullptr) {
  try {
    for (int i = 0; are_lent_ && i < count; ++i) lent_.borrow(lender);
    grow(count);
  } catch (...) {
    stop();
    throw;
  }
  while (!are_lent_ && ids_[0] == std::thread::id()) std::this_thread::yield();
}

void DeviceThreads::grow(int count) {
  if (are_lent_) return;
  const std::scoped_lock lock(growth_mutex_);
  const SignalsBlocked blocked;
  try {
    for (int number = static_cast<int>(threads_.size()); number < std::min(count, most());
         ++number) {
      threads_.emplace_back([this, number] {
        ::pthread_setname_np(::pthread_self(), "plait-device");
        work_as(number);
      });
      if (!cpus_.empty()) pin(threads_.back(), cpus_[number % cpus_.size()]);
    }
  } catch (const std::system_error& error) {
    throw_system_error("start a device thread", error.code().value());
  }
}

void DeviceThreads::work_as(int number) {
  if (number == 0) vital_sign_.hold();
  ids_[number] = std::this_thread::get_id();
  serve();
  ids_[number] = std::thread::id();
  if (number == 0) vital_sign_.let_go();
}

DeviceThreads::~DeviceThreads() { stop(); }

void DeviceThreads::stop() {
  stopping_ = true;
  reactor_->stop();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  lent_.close();
  resting_.clear();
  queue_.clear();
}

bool DeviceThreads::is_current_thread() const {
  return std::ranges::any_of(ids_, [](const auto& id) { return id == std::this_thread::get_id(); });
}

void DeviceThreads::leave_cpu(int cpu) const {
  if (!are_lent_ && ::sched_getcpu() == cpu) move_to_another_cpu();
}

void DeviceThreads::enqueue(std::shared_ptr<Job> job) {
  queue_.push(std::move(job));
  call_for_help();
}

void DeviceThreads::call_for_help() {
  if (looking_.load() == 0 && in_reactor_.load() > 0) reactor_->interrupt();
}

void DeviceThreads::ring() {
  resting_.ring();
  if (sleeping_callers_.load() > 0) {
    ::syscall(SYS_futex, &resting_.rings(), FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }
}

void DeviceThreads::sleep(TimePoint deadline, std::uint32_t rings) {
  if (is_current_thread()) {
    // A callback of the host waits. What it waits for may need this very thread, so it serves on.
    reactor_->poll();
    std::shared_ptr<Job> job;
    if (!run_one_job(job) && rings == this->rings())
      sleep_in_reactor(std::min(deadline, now() + 1ms));
    if (job) queue_.push(std::move(job));
    return;
  }
  sleeping_callers_.fetch_add(1);
  futex_wait(resting_.rings(), rings, deadline);
  sleeping_callers_.fetch_sub(1);
}

void DeviceThreads::serve() {
  TimePoint next_poll = now();
  TimePoint stay_up_until = now();
  int blocked_in_a_row = 0;
  bool has_advanced = false;
  Yielder yielder;
  std::shared_ptr<Job> job;
  while (!stopping_.load(std::memory_order_relaxed)) {
    try {
      const std::optional<Progress> progress = run_one_job(job);
      const TimePoint time = now();
      if (!progress) {
        look_for_a_job(stay_up_until);
        sleep_in_reactor(never);
        continue;
      }
      if (progress == Progress::advanced) {
        stay_up_until = time + linger;
        has_advanced = true;
      }
      blocked_in_a_row = progress == Progress::blocked ? blocked_in_a_row + 1 : 0;
      if (blocked_in_a_row > 0 && blocked_in_a_row > queue_.size()) {
        blocked_in_a_row = 0;
        // Told of no progress, it never moves the thread.
        yielder.yield(std::exchange(has_advanced, false) && !are_lent_);
      }
      if (time >= next_poll) {
        next_poll = time + poll_interval;
        resting_.wake_due(time);
        reactor_->poll();
      }
    } catch (const std::exception&) {
      // Out of memory in a socket's handler. What waited for it runs into its timeout.
      std::this_thread::yield();
    }
  }
}

std::optional<Progress> DeviceThreads::run_one_job(std::shared_ptr<Job>& job) {
  if (std::shared_ptr<Job> next = queue_.pop()) {
    if (job) queue_.push(std::move(job));
    job = std::move(next);
  }
  if (!job) return std::nullopt;
  if (queue_.size() > 0) call_for_help();
  Progress progress{};
  if (!job->run(progress)) job.reset();
  return progress;
}

void DeviceThreads::look_for_a_job(TimePoint until) {
  looking_.fetch_add(1);
  while (queue_.size() <= 0 && now() < until) std::this_thread::yield();
  looking_.fetch_sub(1);
}

void DeviceThreads::sleep_in_reactor(TimePoint deadline) {
  deadline = std::min(deadline, resting_.wake_due(now()));
  // Whoever enqueues after this sees the count, and whoever did before is seen here.
  in_reactor_.fetch_add(1);
  if (queue_.size() <= 0) reactor_->wait(deadline);
  in_reactor_.fetch_sub(1);
}

}  // namespace plait
