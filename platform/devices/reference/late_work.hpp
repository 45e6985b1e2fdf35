#pragma once

#include <array>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>

#include "interfaces/device/device.hpp"

namespace plait {

/// Runs pieces of work in order, and always after the call that adds them: on the scheduler's
/// threads, or in a poll, so that a caller who is one of those threads cannot starve it. The
/// methods mean what they do in `Queue`. It must be owned by a `shared_ptr`.
class LateWork final : public Job {
 public:
  static constexpr std::size_t capacity = 16;

  using Job::Job;

  [[nodiscard]] bool has_room();
  /// What `work` throws is a fault, and all work behind it is dropped. Throws if there is no room.
  Ticket add(std::function<void()> work);
  bool poll(Ticket ticket);
  void request_wake(Ticket ticket);
  void drain() noexcept;

 private:
  struct Piece {
    std::function<void()> work;
    bool rings = false;
  };

  Progress step() noexcept override;
  /// False if there is none, or another thread is at work.
  bool run_next() noexcept;
  void drop_the_rest();

  std::mutex running_;  // Held while a piece runs, and taken before `mutex_`.
  std::mutex mutex_;
  std::array<Piece, capacity> pieces_;  // By ticket, modulo the capacity.
  Ticket added_ = 0;
  Ticket done_ = 0;
  Ticket seen_by_poll_ = 0;
  std::exception_ptr fault_;
};

}  // namespace plait
