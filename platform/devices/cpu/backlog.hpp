#pragma once

// Work waits in a circular list. A launch is cut into *pieces*, each some points of its grid, and
// each seat has a *share* of them, where its cache has what it wrote last time. Every thread does
// the same: it takes a piece, if what that must follow is done, and runs it in scratch of its own.
// So no piece waits for a hand-over, and a thread that is late or slow takes fewer.
//
// A piece of one's own share costs no write that another thread sees. What all threads write is
// written once for each share.

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "interfaces/host/current_error.hpp"
#include "platform/devices/cpu/cpu_program.hpp"
#include "platform/devices/cpu/cpu_queue.hpp"
#include "platform/devices/cpu/share.hpp"

namespace plait {

class Backlog : public std::enable_shared_from_this<Backlog> {
 public:
  static constexpr std::size_t capacity = 64;

  /// A launch; or with no program, `action`.
  struct Work {
    KernelLaunch launch;
    std::int64_t points = 1;
    std::int64_t points_per_piece = 1;
    std::byte* scratch = nullptr;
    std::size_t scratch_per_seat = 0;
    std::function<void()> action;
  };

  explicit Backlog(std::shared_ptr<CpuResources> resources);

  // For the queue's owner.

  /// Before any work. Unless they are lent, the scheduler's threads take all seats but the first.
  void share(std::size_t seats, bool are_lent);

  [[nodiscard]] Ticket latest() const { return latest_; }
  [[nodiscard]] Ticket done() const { return done_.load(); }
  Work& next_work() { return entry_of(latest_ + 1).work; }
  /// Adds that work. A seat's share has at most `Share::most_pieces`.
  Ticket add(Ticket after, std::int64_t pieces);
  /// For work that was done while the backlog was idle.
  Ticket skip_ticket() {
    done_.store(++latest_);
    return latest_;
  }

  void request_wake(Ticket ticket);

  /// After a fault, pieces end without running.
  void fail(SharedError error) noexcept {
    if (!has_failed_.exchange(true)) fault_ = std::move(error);
  }
  [[nodiscard]] bool has_failed() const { return has_failed_.load(); }
  /// Once it is idle.
  SharedError take_fault() {
    has_failed_.store(false);
    return std::move(fault_);
  }

  // For any thread, in a seat of its own.

  bool run_a_piece(std::size_t seat);
  void run(const Work& work, std::int64_t piece, std::size_t seat) noexcept;

 private:
  class Helper;

  struct alignas(64) Entry {
    // A thread that is late may read these three while the entry is filled again.
    std::atomic<Ticket> ticket = 0;
    std::atomic<Ticket> after = 0;
    std::atomic<std::int64_t> pieces = 0;
    Work work;
    alignas(64) std::atomic<std::int64_t> unfinished_shares = 0;
    std::atomic<Ticket> finished = 0;
  };

  struct alignas(64) Seat {
    /// No earlier launch has a piece left.
    Ticket ticket = 1;
    /// So many shares of that one, from the seat's own on, are known to have none.
    std::size_t empty_shares = 0;
    alignas(64) std::array<Share, capacity> shares;
  };

  Entry& entry_of(Ticket ticket) { return entries_[ticket % capacity]; }
  bool run_a_piece_of(Ticket ticket, std::size_t pieces, std::size_t seat);
  void finish(Ticket ticket);
  void call_for_help(Ticket done);

  std::shared_ptr<CpuResources> resources_;
  std::vector<Seat> seats_;
  std::vector<std::shared_ptr<Helper>> helpers_;
  std::atomic<std::int64_t> resting_helpers_ = 0;
  std::atomic<bool> has_failed_ = false;
  SharedError fault_;
  std::array<Entry, capacity> entries_;
  alignas(64) Ticket latest_ = 0;
  /// All work up to here is done.
  alignas(64) std::atomic<Ticket> done_ = 0;
  std::atomic<Ticket> awaited_ = UINT64_MAX;
};

}  // namespace plait
