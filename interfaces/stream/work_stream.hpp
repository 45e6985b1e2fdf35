#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "interfaces/host/resumable.hpp"
#include "interfaces/stream/completion.hpp"

namespace plait {

/// Any work for a stream, such as a graph's run. Its `step` and `prepare_to_sleep` throw to fail
/// it, and are not called again after that. One thread at a time calls its methods.
class Work : public Resumable {
 public:
  /// For a trace.
  [[nodiscard]] virtual std::string_view name() const = 0;

  /// It must give up, since earlier work has failed or the stream is closing. Work that has had no
  /// step gets none. Other work is stepped on until it ends, so that it can wait for its helpers.
  virtual void abandon(const Error& cause) noexcept = 0;

  /// The stream's last call, made however the work ended, and before its completion is finished.
  /// From here on the work may be queued again. It must be brief.
  virtual void finish(const SharedError& error) noexcept = 0;
};

/// What is behind a `Stream`, and with the same meanings. It runs work in order, on the device
/// threads or on a thread that waits for it. If it is idle, the first step of new work runs in the
/// method that queues it. Once it has held as much work before, queueing allocates nothing.
///
/// One thread at a time uses it.
class WorkStream {
 public:
  virtual ~WorkStream() = default;

  /// Before any work.
  virtual void set_host(std::shared_ptr<const StreamHost> host) = 0;

  /// Throws if earlier work has failed. Work that is queued all the same is abandoned.
  virtual void check_usable() const = 0;

  virtual Completion::Reference record() = 0;
  /// `completion` is of the same stream manager.
  virtual void wait_for(Completion& completion) = 0;
  virtual Completion::Reference run(std::function<bool()> step) = 0;
  /// Holds the work until it is finished. If this throws, it has been abandoned and finished.
  virtual Completion::Reference run(std::shared_ptr<Work> work) = 0;

  virtual void synchronize() = 0;

  /// Aborts the work that is pending, and waits until it has ended.
  virtual void close() = 0;
};

}  // namespace plait
