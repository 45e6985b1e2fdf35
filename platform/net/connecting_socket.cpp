#include "platform/net/connecting_socket.hpp"

#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "platform/os/system_error.hpp"

namespace plait {
namespace {

/// The kernel does not say when a backlog has room, so those who wait are called after a pause.
class ConnectingSocket final : public Socket {
 public:
  ConnectingSocket(std::shared_ptr<Reactor> reactor, ConnectAttempt attempt)
      : attempt_(std::move(attempt)), timer_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
    if (!timer_) throw_system_error("create a timer");
    watch_ = std::make_unique<Watch>(std::move(reactor), timer_.get());
  }

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* descriptors) override {
    return connects() ? socket_->read(into, descriptors) : 0;
  }
  std::size_t write(std::span<const Bytes> pieces, std::span<const int> descriptors) override {
    return connects() ? socket_->write(pieces, descriptors) : 0;
  }

  [[nodiscard]] const std::string& ended() const override {
    return socket_ ? socket_->ended() : no_end_;
  }
  [[nodiscard]] bool broken() const override { return socket_ && socket_->broken(); }
  [[nodiscard]] std::size_t unconfirmed_bytes() const override {
    return socket_ ? socket_->unconfirmed_bytes() : 0;
  }

  void shut_down() override {
    is_shut_down_ = true;
    if (socket_) socket_->shut_down();
  }

  void when_readable(ReadyHandler handler) override {
    connects() ? socket_->when_readable(std::move(handler)) : wait(0, std::move(handler));
  }
  void when_writable(ReadyHandler handler) override {
    connects() ? socket_->when_writable(std::move(handler)) : wait(1, std::move(handler));
  }

 private:
  using Handlers = std::array<ReadyHandler, 2>;  // For reading, and for writing.

  struct Waiters {
    Handlers take() {
      const std::scoped_lock lock(mutex);
      return std::exchange(handlers, {});
    }

    std::mutex mutex;
    Handlers handlers;
  };

  bool connects() {
    if (socket_) return true;
    socket_ = attempt_();
    if (!socket_) return false;
    watch_.reset();
    timer_ = {};
    if (is_shut_down_) socket_->shut_down();
    auto [reader, writer] = waiters_->take();
    if (reader) socket_->when_readable(std::move(reader));
    if (writer) socket_->when_writable(std::move(writer));
    return true;
  }

  void wait(std::size_t kind, ReadyHandler handler) {
    constexpr long longest_pause_ns = 50'000'000;
    {
      const std::scoped_lock lock(waiters_->mutex);
      waiters_->handlers.at(kind).swap(handler);
    }
    const itimerspec once{.it_interval = {}, .it_value = {.tv_sec = 0, .tv_nsec = pause_ns_}};
    if (::timerfd_settime(timer_.get(), 0, &once, nullptr) != 0) throw_system_error("set a timer");
    pause_ns_ = std::min(2 * pause_ns_, longest_pause_ns);
    watch_->when_readable([waiters = waiters_] {
      for (const ReadyHandler& waiter : waiters->take()) {
        if (waiter) waiter();
      }
    });
  }

  ConnectAttempt attempt_;
  std::unique_ptr<Socket> socket_;
  std::string no_end_;
  bool is_shut_down_ = false;
  long pause_ns_ = 500'000;
  std::shared_ptr<Waiters> waiters_ = std::make_shared<Waiters>();
  Descriptor timer_;
  std::unique_ptr<Watch> watch_;
};

}  // namespace

std::unique_ptr<Socket> make_connecting_socket(std::shared_ptr<Reactor> reactor,
                                               ConnectAttempt attempt) {
  return std::make_unique<ConnectingSocket>(std::move(reactor), std::move(attempt));
}

}  // namespace plait
