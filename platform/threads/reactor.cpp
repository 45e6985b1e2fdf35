#include "platform/threads/reactor.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "platform/os/system_error.hpp"

namespace plait {

using DescriptorStream = asio::posix::stream_descriptor;

namespace eventfds {

/// Room for the one wait that an eventfd has pending, so that waking allocates nothing.
struct WaitStorage {
  alignas(std::max_align_t) std::array<std::byte, 256> bytes;
};

template <class T>
struct WaitAllocator {
  using value_type = T;

  explicit WaitAllocator(WaitStorage* room) : storage(room) {}
  template <class Other>
  WaitAllocator(const WaitAllocator<Other>& other) : storage(other.storage) {}

  T* allocate(std::size_t /*count*/) {
    static_assert(sizeof(T) <= sizeof(WaitStorage));
    return reinterpret_cast<T*>(storage);
  }
  void deallocate(T* /*memory*/, std::size_t /*count*/) {}
  bool operator==(const WaitAllocator&) const = default;

  WaitStorage* storage;
};

/// An eventfd, and what to do each time that it has been written.
class Event {
 public:
  Event(asio::io_context& context, WaitStorage& storage, std::function<void()> action)
      : stream_(context), storage_(storage), action_(std::move(action)) {
    const int event = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (event < 0) throw_system_error("create an eventfd");
    stream_.assign(event);
    descriptor_ = event;
    stream_.async_wait(DescriptorStream::wait_read, Handler{this});
  }

  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  struct Handler {
    using allocator_type = WaitAllocator<std::byte>;
    [[nodiscard]] allocator_type get_allocator() const { return allocator_type(&event->storage_); }

    void operator()(const asio::error_code& error) const {
      if (error) return;
      eventfd_t writes = 0;
      // A write that comes while the wait is being renewed may be reported twice.
      if (::eventfd_read(event->descriptor_, &writes) == 0) event->action_();
      const std::scoped_lock lock(event->rearm_mutex_);
      event->stream_.async_wait(DescriptorStream::wait_read, *this);
    }

    Event* event;
  };

  DescriptorStream stream_;
  std::mutex rearm_mutex_;  // The next handler may start on another thread before this one is out.
  int descriptor_ = -1;
  WaitStorage& storage_;
  std::function<void()> action_;
};

}  // namespace eventfds

namespace {

/// Asio ignores the errors of these two calls, and would spin or miss events for ever. So they are
/// tried on no descriptor, which the kernel answers with EBADF. Returns any other error, or 0.
int refusal_of_epoll() {
  epoll_event event{};
  if (::epoll_wait(-1, &event, 1, 0) < 0 && errno != EBADF) return errno;
  if (::epoll_ctl(-1, EPOLL_CTL_MOD, -1, &event) < 0 && errno != EBADF) return errno;
  return 0;
}

}  // namespace

struct Reactor::State {
  explicit State(std::function<void()> on_doorbell)
      : doorbell(context, storage[0], std::move(on_doorbell)),
        interrupt(context, storage[1], [] {}) {}

  // Outlives the context, which destroys pending waits.
  std::array<eventfds::WaitStorage, 2> storage{};
  asio::io_context context;
  asio::executor_work_guard<asio::io_context::executor_type> keep_running{context.get_executor()};
  eventfds::Event doorbell;
  eventfds::Event interrupt;
  std::atomic<int> refusal = 0;
};

Reactor::Reactor(std::function<void()> on_doorbell) {
  try {
    state_ = std::make_unique<State>(std::move(on_doorbell));
  } catch (const asio::system_error& error) {
    throw_system_error("create a reactor", error.code().value());
  }
  state_->refusal = refusal_of_epoll();
  check();
}

Reactor::~Reactor() = default;

void Reactor::poll() { state_->context.poll(); }

void Reactor::wait(TimePoint deadline) {
  if (const int refusal = refusal_of_epoll(); refusal != 0) {
    if (state_->refusal.exchange(refusal) == 0) stop();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  } else if (deadline == never) {
    state_->context.run_one();
  } else {
    state_->context.run_one_until(deadline);
  }
}

void Reactor::interrupt() { signal_event(state_->interrupt.descriptor()); }

void Reactor::stop() {
  state_->context.stop();
  interrupt();  // Asio's own way to end a sleep needs `epoll_ctl`.
}

void Reactor::check() const {
  if (const int refusal = state_->refusal.load(); refusal != 0)
    throw_system_error("wait for sockets with epoll", refusal);
}

int Reactor::doorbell() const { return state_->doorbell.descriptor(); }

void signal_event(int event) { ::eventfd_write(event, 1); }

struct Watch::State {
  explicit State(asio::io_context& context) : stream(context) {}

  std::mutex mutex;
  DescriptorStream stream;
  std::array<ReadyHandler, 2> handlers;  // For reading, and for writing.
};

Watch::Watch(std::shared_ptr<Reactor> reactor, int descriptor)
    : reactor_(std::move(reactor)),
      descriptor_(descriptor),
      state_(std::make_shared<State>(reactor_->state_->context)) {}

Watch::~Watch() {
  std::array<ReadyHandler, 2> handlers;
  const std::scoped_lock lock(state_->mutex);
  handlers.swap(state_->handlers);
  if (state_->stream.is_open()) state_->stream.release();
}

void Watch::wait(bool for_write, ReadyHandler handler) {
  const std::size_t kind = for_write ? 1 : 0;
  const std::scoped_lock lock(state_->mutex);
  if (state_->handlers[kind]) {
    state_->handlers[kind].swap(handler);
    return;
  }
  asio::error_code error;
  if (!state_->stream.is_open() && state_->stream.assign(descriptor_, error)) {
    throw_system_error("watch a socket", error.value());
  }
  state_->handlers[kind] = std::move(handler);
  const auto on_ready = [state = state_, kind](const asio::error_code& /*error*/) {
    std::unique_lock guard(state->mutex);
    const ReadyHandler ready = std::exchange(state->handlers[kind], nullptr);
    if (!state->handlers[1 - kind] && state->stream.is_open()) state->stream.release();
    guard.unlock();
    if (ready) ready();
  };
  state_->stream.async_wait(for_write ? DescriptorStream::wait_write : DescriptorStream::wait_read,
                            on_ready);
}

}  // namespace plait
