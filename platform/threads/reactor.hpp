#pragma once

#include <functional>
#include <memory>

#include "interfaces/host/clock.hpp"
#include "interfaces/host/network.hpp"

namespace plait {

/// Asio's reactor, where idle device threads sleep: one sleep serves sockets, new jobs and the
/// doorbell. Thread-safe.
class Reactor {
 public:
  /// `on_doorbell` runs on a thread that polls or waits, after `doorbell()` has been written.
  explicit Reactor(std::function<void()> on_doorbell);
  ~Reactor();

  /// Runs the handlers that are ready.
  void poll();
  /// Returns after one handler, an `interrupt` or the deadline.
  void wait(TimePoint deadline);
  void interrupt();
  /// Ends every `wait`, now and later.
  void stop();

  /// Throws if a filter on system calls has come to forbid the reactor's work. From then on no
  /// handler runs, and `wait` is a short nap.
  void check() const;

  [[nodiscard]] int doorbell() const;

 private:
  friend class Watch;
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes to an eventfd.
void signal_event(int event);

/// Waits for one descriptor, which must stay open for longer.
///
/// The reactor knows the descriptor only while a handler waits. Otherwise each packet for a socket
/// that a caller is polling would also wake a device thread.
class Watch final : public Readiness {
 public:
  Watch(std::shared_ptr<Reactor> reactor, int descriptor);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() override;

  void when_readable(ReadyHandler handler) override { wait(false, std::move(handler)); }
  void when_writable(ReadyHandler handler) { wait(true, std::move(handler)); }

 private:
  struct State;
  void wait(bool for_write, ReadyHandler handler);

  std::shared_ptr<Reactor> reactor_;
  int descriptor_;
  std::shared_ptr<State> state_;
};

}  // namespace plait
