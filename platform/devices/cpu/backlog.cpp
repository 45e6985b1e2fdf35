#include "platform/devices/cpu/backlog.hpp"

#include <sched.h>

#include <optional>

#include "platform/threads/device_threads.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {

/// Takes a seat on a device thread. While no other job wants that thread, it goes from piece to
/// piece and from kernel to kernel within one step.
class Backlog::Helper final : public Job {
 public:
  Helper(Scheduler& scheduler, std::weak_ptr<Backlog> backlog, std::size_t seat)
      : Job(scheduler), backlog_(std::move(backlog)), seat_(seat) {}

  /// Whether it was resting, and so has to be counted as at work again.
  bool end_rest() { return is_resting_.load() && is_resting_.exchange(false); }

  void wake_beside_this_thread() {
    waker_cpu_.store(::sched_getcpu());
    wake();
  }

 private:
  /// The thread has sockets and timers to look at too.
  static constexpr std::chrono::microseconds longest_step{250};
  /// Before it rests: enough for the host's work between two runs, or a collective within one.
  static constexpr int most_blocked_steps = 32;
  /// The thread yields after a blocked step. A yield to nobody is shorter than this.
  static constexpr std::chrono::microseconds shortest_turn{5};

  Progress step() noexcept override {
    const std::shared_ptr<Backlog> backlog = backlog_.lock();
    if (!backlog || is_resting_.load()) return Progress::done;
    if (blocked_steps_ > 0) is_crowded_ = scheduler().now() - blocked_at_ > shortest_turn;
    leave_wakers_cpu();
    if (work_on(*backlog)) {
      blocked_steps_ = 0;
      return Progress::advanced;
    }
    if (++blocked_steps_ < most_blocked_steps && !scheduler().has_waiting_job()) {
      blocked_at_ = scheduler().now();
      return Progress::blocked;
    }
    blocked_steps_ = 0;
    backlog->resting_helpers_.fetch_add(1);
    is_resting_.store(true);
    // Whoever made work ready before this did not see it rest.
    if (!backlog->run_a_piece(seat_)) return Progress::done;
    if (end_rest()) backlog->resting_helpers_.fetch_sub(1);
    return Progress::advanced;
  }

  /// Linux often wakes a thread where its waker runs, and leaves the two there for tens of
  /// milliseconds.
  void leave_wakers_cpu() {
    if (waker_cpu_.load() < 0) return;
    const int cpu = waker_cpu_.exchange(-1);
    if (const auto* threads = dynamic_cast<const DeviceThreads*>(&scheduler()))
      threads->leave_cpu(cpu);
  }

  bool work_on(Backlog& backlog) {
    const TimePoint until = scheduler().now() + longest_step;
    bool has_worked = false;
    const int most_spins = is_crowded_ ? 1 : 2 * spins_with_own_core;
    for (int spins = 0; spins < most_spins;) {
      if (backlog.run_a_piece(seat_)) {
        has_worked = true;
        spins = 0;
        if (scheduler().now() >= until) break;
      } else {
        ++spins;
        relax_cpu();
      }
      if (scheduler().has_waiting_job()) break;
    }
    return has_worked;
  }

  std::weak_ptr<Backlog> backlog_;
  std::size_t seat_;
  int blocked_steps_ = 0;
  TimePoint blocked_at_;
  /// Another thread wanted the CPU at the last yield, so spinning would hold that one up.
  bool is_crowded_ = false;
  std::atomic<int> waker_cpu_ = -1;
  alignas(64) std::atomic<bool> is_resting_ = true;
};

Backlog::Backlog(std::shared_ptr<CpuResources> resources)
    : resources_(std::move(resources)), seats_(1) {}

void Backlog::share(std::size_t seats, bool are_lent) {
  seats_ = std::vector<Seat>(seats);
  for (std::size_t seat = 1; seat < seats && !are_lent; ++seat)
    helpers_.push_back(std::make_shared<Helper>(resources_->scheduler, weak_from_this(), seat));
  resting_helpers_.store(std::ssize(helpers_));
}

Ticket Backlog::add(Ticket after, std::int64_t pieces) {
  Entry& entry = entry_of(++latest_);
  entry.after.store(after, std::memory_order_release);
  entry.pieces.store(pieces, std::memory_order_release);
  entry.unfinished_shares.store(std::min(pieces, std::ssize(seats_)), std::memory_order_relaxed);
  entry.ticket.store(latest_);
  if (resting_helpers_.load() > 0 && done() >= after) call_for_help(done());
  return latest_;
}

void Backlog::request_wake(Ticket ticket) {
  awaited_.store(ticket);
  if (done() >= ticket) resources_->scheduler.ring();
}

bool Backlog::run_a_piece(std::size_t seat) {
  Seat& own = seats_[seat];
  for (;; ++own.ticket, own.empty_shares = 0) {
    const Entry& entry = entry_of(own.ticket);
    const bool is_added = entry.ticket.load() == own.ticket;
    const Ticket after = entry.after.load();
    const std::int64_t pieces = entry.pieces.load();
    // Read last: until its work is done, an entry is not filled again.
    const Ticket before = done();
    if (before >= own.ticket) {
      own.ticket = before;
    } else if (!is_added || after > before) {
      return false;
    } else if (run_a_piece_of(own.ticket, pieces, seat)) {
      return true;
    }
  }
}

bool Backlog::run_a_piece_of(Ticket ticket, std::size_t pieces, std::size_t seat) {
  Entry& entry = entry_of(ticket);
  const std::size_t shares = std::min(pieces, seats_.size());
  for (std::size_t& empty = seats_[seat].empty_shares; empty < shares; ++empty) {
    // With many seats, looking at all the others takes longer than their last pieces.
    if (empty > 1 && done() >= ticket) break;
    const std::size_t owner = (seat + empty) % shares;
    const auto first = static_cast<std::int64_t>(pieces * owner / shares);
    const auto count = static_cast<std::int64_t>(pieces * (owner + 1) / shares) - first;
    Share& share = seats_[owner].shares[ticket % capacity];
    const std::optional<std::int64_t> piece =
        share.take(ticket, count, owner == seat ? Share::End::front : Share::End::back);
    if (!piece) continue;
    // Another core has written the next entry, which is wanted the moment that this one ends.
    __builtin_prefetch(&entry_of(ticket + 1));
    __builtin_prefetch(&entry_of(ticket + 1).work.points);
    if (!has_failed()) run(entry.work, first + *piece, seat);
    if (share.finish(count) && (shares == 1 || entry.unfinished_shares.fetch_sub(1) == 1))
      finish(ticket);
    return true;
  }
  return false;
}

void Backlog::run(const Work& work, std::int64_t piece, std::size_t seat) noexcept {
  try {
    if (work.launch.program == nullptr) return work.action();
    const auto& program = static_cast<const CpuProgram&>(*work.launch.program);
    std::optional<Stopwatch> stopwatch;
    if (work.launch.watcher != nullptr)
      stopwatch.emplace(*work.launch.watcher, resources_->scheduler, program.kernel(), seat);
    const std::int64_t first = piece * work.points_per_piece;
    program.run(work.launch, first, std::min(first + work.points_per_piece, work.points),
                work.scratch + (seat * work.scratch_per_seat), resources_->locks,
                stopwatch ? &*stopwatch : nullptr);
    if (stopwatch) stopwatch->report();
  } catch (...) {
    fail(plait::share(current_error()));
  }
}

void Backlog::finish(Ticket ticket) {
  entry_of(ticket).finished.store(ticket);
  Ticket before = ticket - 1;
  if (!done_.compare_exchange_strong(before, ticket)) return;
  // Later work may have ended first. Whoever fails here has been overtaken by its thread.
  for (before = ticket; entry_of(before + 1).finished.load() == before + 1; ++before) {
    if (Ticket expected = before; !done_.compare_exchange_strong(expected, before + 1)) return;
  }
  if (resting_helpers_.load() > 0) call_for_help(before);
  if (Ticket awaited = awaited_.load();
      awaited <= before && awaited_.compare_exchange_strong(awaited, UINT64_MAX))
    resources_->scheduler.ring();
}

void Backlog::call_for_help(Ticket done) {
  // The calling thread takes one piece itself.
  std::int64_t ready = -1;
  for (Ticket ticket = done + 1; ready < std::ssize(helpers_); ++ticket) {
    const Entry& entry = entry_of(ticket);
    if (entry.ticket.load() != ticket || entry.after.load() > done) break;
    ready += entry.pieces.load();
  }
  for (std::int64_t i = std::min(ready, std::ssize(helpers_)); i-- > 0;) {
    if (!helpers_[i]->end_rest()) continue;
    resting_helpers_.fetch_sub(1);
    helpers_[i]->wake_beside_this_thread();
  }
}

}  // namespace plait
