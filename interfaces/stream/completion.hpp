#pragma once

#include <exception>
#include <functional>
#include <memory>

#include "interfaces/host/clock.hpp"
#include "interfaces/host/current_error.hpp"
#include "interfaces/stream/host.hpp"

namespace plait {

/// What an `Event` points to, and with the same meanings. It counts its own references, so that a
/// repeat call can use it again and allocate nothing. Thread-safe.
class Completion {
 public:
  using Callback = std::function<void(std::exception_ptr)>;

  struct Release {
    void operator()(Completion* completion) const noexcept { completion->release(); }
  };
  /// Holds one reference. Null means work that has already succeeded.
  using Reference = std::unique_ptr<Completion, Release>;

  [[nodiscard]] virtual Reference retain() noexcept = 0;
  virtual void release() noexcept = 0;

  [[nodiscard]] virtual bool is_finished() const = 0;
  /// Runs the work on this thread, and any that is ahead of it, until it is finished.
  virtual void wait() = 0;
  /// Only once it is finished.
  [[nodiscard]] virtual const SharedError& error() const = 0;

  virtual void on_completion(Callback callback) = 0;
  virtual void set_timeout(Milliseconds timeout) = 0;

  /// That of the stream or the call order that made it.
  [[nodiscard]] virtual const StreamHost* host() const = 0;

 protected:
  ~Completion() = default;
};

}  // namespace plait
