#include "components/stream_manager/operation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "components/stream_manager/started_transfers.hpp"
#include "components/stream_manager/stream_queue.hpp"

namespace plait::streams {

StreamCore::~StreamCore() {
  while (const Operation* operation = free_operations.pop()) delete operation;
}

Operation& Operation::take(const std::shared_ptr<StreamCore>& stream) {
  Operation* operation = stream->free_operations.pop();
  if (operation == nullptr) operation = new Operation;
  operation->stream_ = stream;
  operation->references_.store(1, std::memory_order_relaxed);
  operation->finished_.store(false, std::memory_order_relaxed);
  operation->watched_.store(false, std::memory_order_relaxed);
  operation->has_callbacks_.store(false, std::memory_order_relaxed);
  operation->late_deadline_.store(never, std::memory_order_relaxed);
  return *operation;
}

void Operation::release() noexcept {
  if (references_.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  error_.reset();
  const std::shared_ptr<StreamCore> stream = std::move(stream_);
  stream->free_operations.push(*this);
}

const StreamHost* Operation::host() const { return stream_->host.get(); }

std::string_view Operation::name() const {
  if (std::holds_alternative<CollectiveRun>(task_)) return name_of(call_.signature.collective());
  if (state_) return "sends and receives";
  if (std::holds_alternative<HostStep>(task_)) return "the host's work";
  if (const auto* shared = std::get_if<SharedWork>(&task_)) return shared->work->name();
  return std::holds_alternative<Reference>(task_) ? "wait for an event" : "record an event";
}

void Operation::await(Reference other) { task_ = std::move(other); }

void Operation::run(std::shared_ptr<Work> work) { task_ = SharedWork{std::move(work)}; }

void Operation::run(HostStep step) { task_ = std::move(step); }

void Operation::run(std::shared_ptr<GroupState> state, std::shared_ptr<Executable> executable,
                    const Call& call, Milliseconds timeout) {
  call_ = call;
  const auto ranks = static_cast<std::size_t>(state->group->size());
  std::size_t kept = 0;
  for (const std::size_t** array :
       {&call_.input.counts, &call_.input.offsets, &call_.output.counts, &call_.output.offsets}) {
    if (*array == nullptr) continue;
    block_arrays_.resize(4 * ranks);
    std::copy_n(*array, ranks, &block_arrays_[kept]);
    *array = &block_arrays_[kept];
    kept += ranks;
  }
  if (call.experts != nullptr) {
    if (!experts_) experts_ = std::make_unique<ExpertCall>();
    call_.experts = &(*experts_ = *call.experts);
  }
  state_ = std::move(state);
  state_->pending.fetch_add(1);
  executable_ = std::move(executable);
  task_.emplace<CollectiveRun>(*state_, executable_.get(), call_, timeout);
}

void Operation::run(std::shared_ptr<GroupState> state, std::span<const Transfer> batch,
                    Milliseconds timeout, bool is_next) {
  batch_.assign(batch.begin(), batch.end());
  state_ = std::move(state);
  state_->pending.fetch_add(1);
  TransferRun& transfers = task_.emplace<TransferRun>(*state_, batch_, timeout);
  try {
    if (is_next && transfers.step() == Progress::done) task_ = std::monostate();
  } catch (const Error&) {
    // The group has failed, so the first step on the stream throws the same.
  }
}

Error Operation::closing_error() const {
  if (!state_) return {ErrorKind::aborted, "a stream was destroyed with work pending"};
  return {ErrorKind::aborted,
          fmt::format("on group \"{}\", rank {} destroyed a stream that had calls pending",
                      state_->group->name(), state_->group->rank())};
}

Progress Operation::step_work(SharedWork& shared) const {
  if (!shared.is_abandoned && stream_->is_closed.load()) {
    shared.is_abandoned = true;
    shared.work->abandon(closing_error());
    if (!shared.has_begun) throw closing_error();
  }
  shared.has_begun = true;
  const Progress progress = shared.work->step();
  if (progress == Progress::done && shared.is_abandoned) throw closing_error();
  return progress;
}

Progress Operation::step() {
  if (auto* shared = std::get_if<SharedWork>(&task_)) return step_work(*shared);
  auto* collective = std::get_if<CollectiveRun>(&task_);
  auto* transfers = std::get_if<TransferRun>(&task_);
  try {
    if (stream_->is_closed.load()) throw closing_error();
  } catch (...) {
    if (collective != nullptr) collective->fail();
    if (transfers != nullptr) transfers->fail();
    throw;
  }
  if (collective != nullptr) {
    if (!std::exchange(counted_as_running_, true)) state_->running.fetch_add(1);
    return collective->step();
  }
  if (transfers != nullptr) return transfers->step();
  if (const Reference* other = std::get_if<Reference>(&task_)) {
    if (!(*other)->is_finished()) return Progress::blocked;
    if (const SharedError& failure = (*other)->error()) throw copy_of(*failure);
  }
  if (const HostStep* host_step = std::get_if<HostStep>(&task_))
    return (*host_step)() ? Progress::done : Progress::advanced;
  return Progress::done;
}

TimePoint Operation::prepare_to_sleep(TimePoint now) {
  const auto prepare = [&](auto& run) {
    const TimePoint deadline = late_deadline_.load();
    run.watchdog().bring_forward(deadline, late_timeout_.load());
    return run.prepare_to_sleep(now);
  };
  if (auto* collective = std::get_if<CollectiveRun>(&task_)) return prepare(*collective);
  if (auto* transfers = std::get_if<TransferRun>(&task_)) return prepare(*transfers);
  if (auto* shared = std::get_if<SharedWork>(&task_)) return shared->work->prepare_to_sleep(now);
  static_cast<Operation&>(*std::get<Reference>(task_)).watched_.store(true);
  return never;
}

void Operation::abandon(const Error& cause) noexcept {
  if (auto* shared = std::get_if<SharedWork>(&task_)) shared->work->abandon(cause);
  if (!state_) return;
  state_->fail(
      {ErrorKind::aborted,
       fmt::format(
           "on group \"{}\", rank {} dropped a call, since earlier work on its stream failed: {}",
           state_->group->name(), state_->group->rank(), cause.what())});
}

void Operation::finish(const SharedError& error) noexcept {
  bool ring = error != nullptr;
  if (auto* run = std::get_if<CollectiveRun>(&task_); run != nullptr && !error) {
    run->pass_turn();
    ring = state_->take_wish_for_turn();
  }
  if (std::exchange(counted_as_running_, false)) state_->running.fetch_sub(1);
  if (state_) {
    state_->pending.fetch_sub(1);
    ring = ring || state_->group->failed();  // Its closing may be waiting.
  }
  if (auto* shared = std::get_if<SharedWork>(&task_)) shared->work->finish(error);
  task_ = std::monostate();
  executable_.reset();
  if (experts_) experts_->allocate = nullptr;
  state_.reset();
  error_ = error;
  finished_.store(true);
  if (ring || watched_.load()) stream_->scheduler.ring();
}

void Operation::retire() noexcept {
  if (has_callbacks_.load()) run_callbacks();
  release();
}

void Operation::wait() {
  if (is_finished()) return;
  if (stream_->queue) {
    stream_->queue->serve_until(finished_);
  } else if (!stream_->started->try_to_run(*this)) {
    watched_.store(true);
    wait_until(stream_->scheduler, never, [this] { return is_finished(); });
  }
}

void Operation::note_done() noexcept { stream_->started->note_done(*this); }

TimePoint Operation::limit(Milliseconds timeout) {
  const TimePoint deadline = later(stream_->scheduler.now(), timeout);
  if (deadline >= late_deadline_.load()) return never;
  late_timeout_.store(timeout);
  late_deadline_.store(deadline);
  return deadline;
}

// A sleeping call looks several times a second, so nobody needs waking.
void Operation::set_timeout(Milliseconds timeout) {
  const TimePoint deadline = limit(timeout);
  if (deadline != never && stream_->started) stream_->started->note_deadline(*this, deadline);
}

void Operation::on_completion(Callback callback) {
  {
    const std::scoped_lock lock(callbacks_mutex_);
    callbacks_.push_back(std::move(callback));
  }
  has_callbacks_.store(true);
  if (is_finished()) run_callbacks();
}

void Operation::run_callbacks() noexcept {
  while (true) {
    std::unique_lock lock(callbacks_mutex_);
    if (callbacks_.empty()) return;
    const Callback callback = std::move(callbacks_.front());
    callbacks_.erase(callbacks_.begin());
    lock.unlock();
    try {
      callback(error_ ? std::make_exception_ptr(copy_of(*error_)) : nullptr);
    } catch (...) {
      // The host's own, and there is nobody to give it to.
    }
  }
}

}  // namespace plait::streams
