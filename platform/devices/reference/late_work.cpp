#include "platform/devices/reference/late_work.hpp"

#include <utility>

#include "plait/error.hpp"

namespace plait {

bool LateWork::has_room() {
  const std::scoped_lock lock(mutex_);
  return added_ - done_ < capacity;
}

Ticket LateWork::add(std::function<void()> work) {
  if (!has_room())
    throw Error(ErrorKind::internal, "work was put on a full queue of the device \"reference\"");
  std::unique_lock lock(mutex_);
  const Ticket ticket = ++added_;
  pieces_[ticket % capacity] = {std::move(work)};
  if (fault_) drop_the_rest();
  lock.unlock();
  wake();
  return ticket;
}

bool LateWork::poll(Ticket ticket) {
  std::unique_lock lock(mutex_);
  // The first poll leaves new work alone, or else a caller who polls just once would get by.
  if (ticket > done_ && std::exchange(seen_by_poll_, added_) > done_) {
    lock.unlock();
    run_next();
    wake();  // A thread that came meanwhile has gone to rest.
    lock.lock();
  }
  if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
  return ticket <= done_;
}

void LateWork::request_wake(Ticket ticket) {
  std::unique_lock lock(mutex_);
  if (ticket > done_) {
    pieces_[ticket % capacity].rings = true;
    return;
  }
  lock.unlock();
  scheduler().ring();
}

void LateWork::drain() noexcept {
  {
    // The thread at work would otherwise take the lock again, piece after piece.
    const std::scoped_lock lock(mutex_);
    for (Piece& piece : pieces_) piece.work = nullptr;
  }
  const std::scoped_lock running(running_);
  const std::scoped_lock lock(mutex_);
  drop_the_rest();
  fault_ = nullptr;
}

Progress LateWork::step() noexcept { return run_next() ? Progress::advanced : Progress::done; }

bool LateWork::run_next() noexcept {
  const std::unique_lock running(running_, std::try_to_lock);
  if (!running) return false;
  std::unique_lock lock(mutex_);
  if (done_ == added_) return false;
  Piece& piece = pieces_[(done_ + 1) % capacity];
  std::function<void()> work = std::exchange(piece.work, nullptr);
  lock.unlock();
  std::exception_ptr fault;
  try {
    if (work) work();
  } catch (...) {
    fault = std::current_exception();
  }
  work = nullptr;
  lock.lock();
  ++done_;
  const bool rings = piece.rings || fault;
  fault_ = std::move(fault);
  if (fault_) drop_the_rest();
  lock.unlock();
  if (rings) scheduler().ring();
  return true;
}

void LateWork::drop_the_rest() {
  pieces_.fill({});
  done_ = added_;
}

}  // namespace plait
