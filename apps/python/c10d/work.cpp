#include "apps/python/c10d/work.hpp"

#include <ATen/record_function.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "apps/python/c10d/errors.hpp"

namespace plait::pytorch {
namespace {

using namespace std::chrono_literals;

/// The work whose event this thread is driving. It will settle that itself, so no other is woken.
thread_local const Work* driven_here = nullptr;

}  // namespace

Work::Work(int rank, c10d::OpType type, const char* title, const Tensors& inputs, Tensors results)
    : c10d::Work(rank, type, at::hasCallbacks() ? title : nullptr,
                 at::hasCallbacks() ? std::optional(inputs) : std::nullopt),
      results_(std::move(results)) {}

const CallPoint& Work::mark_call(c10::Device card) {
  const CallPoint& point = point_.emplace(card);
  staging.copies_in.branch_from(point);
  staging.copies_back.branch_from(point);
  return point;
}

void Work::note_error(const Error& cause) {
  if (error_) return;
  error_ = for_torch(cause);
  outcome_ =
      cause.kind() == ErrorKind::timeout ? c10d::WorkResult::TIMEOUT : c10d::WorkResult::COMM_ERROR;
}

void Work::fail_with(Event last, const std::shared_ptr<CallbackThreads>& threads,
                     const Error& cause) {
  note_error(cause);
  end_with(std::move(last), threads);
}

void Work::end_with(Event last, const std::shared_ptr<CallbackThreads>& threads) {
  event_ = std::move(last);
  if (try_to_settle()) return;
  // The one reference moves from hand to hand, so that a device thread never drops the last.
  auto self = std::make_shared<c10::intrusive_ptr<Work>>(
      c10::intrusive_ptr<Work>::unsafe_reclaim_from_nonowning(this));
  event_.on_completion([self, threads, urgent = CallbackThreads::is_current_thread()](
                           const std::exception_ptr& /*error*/) {
    if (driven_here == self->get()) return;
    threads->post([work = std::move(*self)] { work->try_to_settle(); }, urgent);
  });
}

void Work::copy_back() {
  if (!error_ && point_) staging.copies_back.step();
  if (!error_) staging.copies_back.make_all();
  staging.copies_in.await_branch();
  staging.copies_back.await_branch();
}

bool Work::try_to_settle() {
  std::optional<Error> error;
  try {
    if (!event_.poll()) return false;
  } catch (const Error& cause) {
    error = cause;
  }
  if (claimed_.exchange(true)) return true;
  if (error) note_error(*error);
  try {
    copy_back();
  } catch (...) {
    error_ = std::current_exception();
    outcome_ = c10d::WorkResult::UNKNOWN;
  }
  std::unique_lock lock(mutex_);
  settled_ = true;
  const auto future = future_;
  const auto future_outcome = future_outcome_;
  lock.unlock();
  finish(error_);
  if (future_outcome) future_outcome->markCompleted(static_cast<std::int64_t>(outcome_));
  if (future) complete(*future);
  return true;
}

void Work::complete(c10::ivalue::Future& future) const {
  // The card may be what has failed, and a branch would then throw.
  if (error_) return future.setError(error_);
  // A future has its users wait for the stream that is current now.
  const c10::OptionalStreamGuard guard(point_ ? std::optional(point_->branch()) : std::nullopt);
  future.markCompleted(results_);
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFuture() {
  const std::scoped_lock lock(mutex_);
  if (future_) return future_;
  event_.set_timeout(timeout_of_wait);
  future_ = c10::make_intrusive<c10::ivalue::Future>(
      c10::ListType::ofTensors(),
      point_ ? std::vector{point_->card()} : std::vector<c10::Device>());
  if (settled_) complete(*future_);  // It has no callbacks yet.
  return future_;
}

c10::intrusive_ptr<c10::ivalue::Future> Work::getFutureResult() {
  const std::scoped_lock lock(mutex_);
  if (future_outcome_) return future_outcome_;
  future_outcome_ = c10::make_intrusive<c10::ivalue::Future>(c10::AnyEnumType::get());
  if (settled_) future_outcome_->markCompleted(static_cast<std::int64_t>(outcome_));
  return future_outcome_;
}

bool Work::isCompleted() {
  return c10d::Work::isCompleted() || (try_to_settle() && c10d::Work::isCompleted());
}

bool Work::await_settled(std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::min<std::chrono::milliseconds>(timeout, 24h * 365);
  while (!isCompleted()) {
    if (Clock::now() >= deadline) return false;
    if (signal_handler_raised()) std::rethrow_exception(raised_by_signal_handler());
    std::unique_lock lock(mutex_);
    cv_.wait_until(lock, std::min(deadline, Clock::now() + 100ms), [this] { return completed_; });
  }
  return true;
}

void Work::drive() {
  std::exception_ptr interrupt;
  event_.set_timeout(timeout_of_wait);
  driven_here = this;
  try {
    event_.wait();
  } catch (const Error&) {
    interrupt = raised_by_signal_handler();
  }
  driven_here = nullptr;
  try_to_settle();
  if (interrupt) std::rethrow_exception(interrupt);
}

bool Work::wait(std::chrono::milliseconds timeout) {
  if (timeout <= kNoTimeout && !claimed_.load()) drive();
  if (!isCompleted() && !await_settled(timeout <= kNoTimeout ? forever : timeout)) {
    throw c10::DistBackendError(c10::str("Operation timed out! It has not ended after ",
                                         timeout.count(), " ms, and goes on"),
                                nullptr);
  }
  std::unique_lock lock(mutex_);
  const auto future = future_;
  lock.unlock();
  if (point_) point_->hold_back_current_stream();
  if (future) future->wait();  // Another thread may be just about to complete it.
  synchronize();  // Takes it out of torch's registry of work in flight, which would keep it for
                  // ever.
  if (error_) std::rethrow_exception(error_);
  return true;
}

Work::Tensors Work::result() {
  TORCH_CHECK(isCompleted(), "wait for the work before you ask for its result");
  return results_;
}

}  // namespace plait::pytorch
