#pragma once

#include <atomic>
#include <memory>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "apps/python/c10d/callback_threads.hpp"
#include "apps/python/c10d/staging.hpp"
#include "plait/plait.hpp"

namespace plait::pytorch {

/// One operation. It is *settled* once: a received message is copied back and its futures are
/// completed, by a thread that waits for it or else by a callback thread. Its work on a card has
/// ended by then, so any stream sees the results, and torch may use the memory again.
class Work final : public c10d::Work {
 public:
  using Tensors = Staging::Tensors;

  /// `inputs` are for the profiler, and `results` for the future.
  Work(int rank, c10d::OpType type, const char* title, const Tensors& inputs, Tensors results);

  /// For an operation on a card, once its tensors are staged.
  const CallPoint& mark_call(c10::Device card);

  /// It is over when `last` is, which may be a default event.
  void end_with(Event last, const std::shared_ptr<CallbackThreads>& threads);
  /// The same for a call that has thrown `cause`.
  void fail_with(Event last, const std::shared_ptr<CallbackThreads>& threads, const Error& cause);

  bool wait(std::chrono::milliseconds timeout) override;
  bool isCompleted() override;
  [[nodiscard]] int sourceRank() const override { return received.source; }
  Tensors result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override;
  // Older versions of torch have no such method, so it cannot say that it overrides.
  // NOLINTNEXTLINE(modernize-use-override,clang-diagnostic-inconsistent-missing-override,readability-convert-member-functions-to-static)
  [[nodiscard]] bool hasFutureResult() const { return true; }
  [[nodiscard]] std::uint64_t getSequencenumber() const override { return number; }

  Staging staging;
  Received received;
  std::uint64_t number = 0;
  /// Of a send or receive. As with Gloo it starts only when somebody waits.
  std::chrono::milliseconds timeout_of_wait = forever;

 private:
  /// Does nothing, and says no, if the event has not ended.
  bool try_to_settle();
  /// Runs the event to its end on this thread.
  void drive();
  bool await_settled(std::chrono::milliseconds timeout);
  void copy_back();
  void note_error(const Error& cause);
  void complete(c10::ivalue::Future& future) const;

  Event event_;
  std::optional<CallPoint> point_;
  Tensors results_;
  std::atomic<bool> claimed_ = false;
  std::exception_ptr error_;
  c10d::WorkResult outcome_ = c10d::WorkResult::SUCCESS;
  bool settled_ = false;
  // Only if somebody has asked for them.
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  c10::intrusive_ptr<c10::ivalue::Future> future_outcome_;
};

}  // namespace plait::pytorch
