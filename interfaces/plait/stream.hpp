#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "plait/export.hpp"
#include "plait/runtime.hpp"

namespace plait {

class Completion;

namespace detail {
class StreamState;
}  // namespace detail

/// The completion of a call, or of a point in a stream. Copies watch the same completion, and
/// dropping them all cancels nothing. A default event has already succeeded.
///
/// Thread safety: the const methods, from any thread, at any time.
class PLAIT_API Event {
 public:
  Event() = default;
  Event(const Event& other) noexcept;
  Event(Event&& other) noexcept : completion_(std::exchange(other.completion_, nullptr)) {}
  Event& operator=(Event other) noexcept {
    std::swap(completion_, other.completion_);
    return *this;
  }
  ~Event() {
    if (completion_ != nullptr) release();
  }

  /// Whether the work has ended, without waiting. Throws its error if it failed.
  [[nodiscard]] bool poll() const;

  /// Runs the stream's work on this thread until this work has ended. Throws its error.
  void wait() const;

  /// Has the call time out this long from now, unless its own timeout comes sooner. A receive that
  /// is posted early can so be given `forever`, and a timeout only once its message is due.
  void set_timeout(std::chrono::milliseconds timeout) const;

  /// Calls `callback` once with the error, or with null after success: at once if the work has
  /// ended, or else on the thread that ends it. That thread holds no lock, but serves no other work
  /// meanwhile, so be brief. What the callback throws is dropped.
  void on_completion(std::function<void(std::exception_ptr)> callback) const;

 private:
  friend struct detail::Access;
  void release() noexcept;
  Completion* completion_ = nullptr;
};

/// A queue of calls that run in order, in the background. When one fails, those behind it fail too,
/// and the stream refuses new ones until `synchronize` has reported the error. Destroying a stream
/// aborts the calls that are still pending on it.
///
/// Thread safety: one thread at a time, the calls that are given this stream included.
class PLAIT_API Stream {
 public:
  explicit Stream(const Runtime& runtime);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// An event that completes when all that is queued now has.
  [[nodiscard]] Event record();

  /// Holds back what is queued from now on until `event`, of any stream of the runtime, completes.
  void wait_for(const Event& event);

  /// Holds back what is queued from now on until the returned function is called, from any thread.
  /// An error that it is given fails the stream, and so does dropping it without a call. It suits
  /// `Event::on_completion`, for an event that does not exist yet.
  [[nodiscard]] std::function<void(std::exception_ptr)> hold();

  /// Queues work of the host's own, such as a copy between two calls: `step` is called until it
  /// returns true, and what it throws fails the stream. Its thread, which may be this one, serves
  /// no other work during a step, so keep each brief. `step` is dropped on that thread too.
  Event run(std::function<bool()> step);

  /// Queues what `Runtime::copy` does at once.
  Event copy(ConstBuffer from, Buffer to);

  /// Waits for all that is queued, and throws the first error since the last `synchronize`.
  void synchronize();

 private:
  friend struct detail::Access;
  std::unique_ptr<detail::StreamState> state_;
};

}  // namespace plait
