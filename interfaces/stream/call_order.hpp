#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "interfaces/collective/executable.hpp"
#include "interfaces/stream/work_stream.hpp"

namespace plait {

/// A call that its owner steps, as a graph does its tasks. It serves call after call, and allocates
/// nothing to do so. One thread at a time uses it.
///
/// A call is *pending* from `submit` until a step is done, either method of `Resumable` throws, or
/// it is abandoned. Until it is started its steps are blocked, but it is watched like any call.
/// Destroying a pending call abandons it.
class SteppedCall : public Resumable {
 public:
  /// Gives a collective the group's next number, and logs it. `on_stream` promises that a stream
  /// will step it, so that closing the order may wait for it without limit. These two return false,
  /// and do nothing, if the order is closed.
  [[nodiscard]] virtual bool submit(const Signature& signature, bool on_stream) = 0;
  [[nodiscard]] virtual bool submit_transfer() = 0;

  /// The layouts' arrays stay valid while the call is pending, and so does `pace`, if there is one.
  virtual void start(std::shared_ptr<Executable> executable, const BlockLayout& input,
                     const BlockLayout& output, Pace* pace) = 0;
  virtual void start(std::shared_ptr<Executable> executable, const ExpertCall& experts) = 0;
  virtual void start(const Transfer& transfer) = 0;

  /// Fails the group, also if no call is pending. Nothing writes the call's buffers any more.
  virtual void abandon(const Error& cause) noexcept = 0;
};

/// A communicator's calls. Its collectives run one at a time, in the order in which they were
/// given, whichever streams or threads run them. It watches every call for stalls, timeouts and
/// lost peers. Whatever goes wrong fails the group, and what the call then throws is `failure()`.
///
/// One thread at a time gives it collectives; all else is thread-safe. A stream that it is given is
/// of the same stream manager.
class CallOrder {
 public:
  /// Tells `close` that a thread is in a collective call, which includes preparing it. It takes two
  /// plain stores and no virtual call, since every small all-reduce has one.
  class Caller {
   public:
    explicit Caller(CallOrder& order) : flag_(order.has_caller_) {
      flag_.store(true, std::memory_order_relaxed);
    }
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller() { flag_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool>& flag_;
  };

  virtual ~CallOrder() = default;

  /// Both before any call. A blocking call spins for a while unless ranks outnumber their cores.
  virtual void set_host(std::shared_ptr<const StreamHost> host) = 0;
  virtual void attach(std::shared_ptr<Messenger> messenger, bool is_crowded) = 0;

  /// These number the call and log it. `run` blocks, and `enqueue` copies what it is shown.
  virtual void run(Executable& executable, Call& call, Milliseconds timeout) = 0;
  virtual Completion::Reference enqueue(WorkStream& stream,
                                        const std::shared_ptr<Executable>& executable, Call& call,
                                        Milliseconds timeout) = 0;

  virtual void run(std::span<Transfer> batch, Milliseconds timeout) = 0;
  virtual Completion::Reference enqueue(WorkStream& stream, std::span<const Transfer> batch,
                                        Milliseconds timeout) = 0;
  /// On no stream: such transfers end in any order.
  virtual Completion::Reference start(const Transfer& transfer, Milliseconds timeout) = 0;

  virtual std::unique_ptr<SteppedCall> make_stepped_call(Milliseconds timeout) = 0;

  /// Fails the group on every rank, unless it has failed already.
  virtual void fail(const Error& cause) noexcept = 0;
  /// Once the group has failed: the cause, and this rank's last calls.
  [[nodiscard]] virtual Error failure() const = 0;

  /// Aborts the calls that are pending, and waits until none of them uses the links.
  virtual void close() = 0;
  [[nodiscard]] virtual bool is_closed() const = 0;

 protected:
  [[nodiscard]] bool has_caller() const { return has_caller_.load(); }

 private:
  std::atomic<bool> has_caller_ = false;
};

}  // namespace plait
