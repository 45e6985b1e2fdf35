#include "components/stream_manager/stepped_call.hpp"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "components/stream_manager/runs.hpp"

namespace plait::streams {
namespace {

class GroupSteppedCall final : public SteppedCall {
 public:
  GroupSteppedCall(std::shared_ptr<GroupState> state, Milliseconds timeout)
      : state_(std::move(state)), timeout_(timeout) {}

  ~GroupSteppedCall() override {
    if (!is_pending_) return;
    abandon({ErrorKind::aborted, fmt::format("on group \"{}\", rank {} dropped a pending call",
                                             state_->group->name(), state_->group->rank())});
  }

  bool submit(const Signature& signature, bool on_stream) override {
    if (!begin(on_stream ? state_->running : state_->callers)) return false;
    call_.signature = signature;
    state_->give_number(call_.signature);
    collective_.emplace(*state_, nullptr, call_, timeout_);
    return true;
  }

  // The messenger's lock keeps a transfer from a group that is closing, so nobody waits for long.
  bool submit_transfer() override { return begin(state_->callers); }

  void start(std::shared_ptr<Executable> executable, const BlockLayout& input,
             const BlockLayout& output, Pace* pace) override {
    executable_ = std::move(executable);
    call_.input = input;
    call_.output = output;
    call_.pace = pace;
    collective_->supply(*executable_);
  }

  void start(std::shared_ptr<Executable> executable, const ExpertCall& experts) override {
    call_.experts = &experts;
    start(std::move(executable), {}, {}, nullptr);
  }

  void start(const Transfer& transfer) override {
    transfer_ = transfer;
    transfers_.emplace(*state_, std::span(&transfer_, 1), timeout_);
  }

  Progress step() override {
    // Before the run looks at the group, so that either it sees a closing or that sees it.
    if (!std::exchange(is_counted_, true)) count_->fetch_add(1);
    const Progress progress = ending_on_failure([&] {
      if (collective_) return collective_->step();
      if (transfers_) return transfers_->step();
      if (state_->group->failed()) throw state_->failure();
      return Progress::blocked;
    });
    if (progress != Progress::done) return progress;
    if (collective_) {
      collective_->pass_turn();
      if (state_->take_wish_for_turn()) state_->scheduler.ring();
    }
    end();
    return progress;
  }

  TimePoint prepare_to_sleep(TimePoint now) override {
    return ending_on_failure([&] {
      if (collective_) return collective_->prepare_to_sleep(now);
      return transfers_ ? transfers_->prepare_to_sleep(now) : never;
    });
  }

  void abandon(const Error& cause) noexcept override {
    state_->fail(cause);
    if (collective_) collective_->cancel();
    if (transfers_) state_->messenger->cancel();
    end();
  }

 private:
  /// `count` is where the call counts from its first step.
  bool begin(std::atomic<int>& count) {
    count_ = &count;
    is_pending_ = true;
    state_->pending.fetch_add(1);
    if (state_->is_closed.load()) end();
    return is_pending_;
  }

  void end() noexcept {
    if (!std::exchange(is_pending_, false)) return;
    collective_.reset();
    transfers_.reset();
    executable_.reset();
    if (std::exchange(is_counted_, false)) count_->fetch_sub(1);
    state_->pending.fetch_sub(1);
    if (state_->group->failed()) state_->scheduler.ring();  // Its closing may be waiting.
  }

  template <class Action>
  auto ending_on_failure(Action action) -> decltype(action()) {
    try {
      return action();
    } catch (...) {
      end();
      throw;
    }
  }

  std::shared_ptr<GroupState> state_;
  Milliseconds timeout_;

  bool is_pending_ = false;
  bool is_counted_ = false;
  std::atomic<int>* count_ = nullptr;
  std::shared_ptr<Executable> executable_;
  Call call_;
  Transfer transfer_;
  std::optional<CollectiveRun> collective_;
  std::optional<TransferRun> transfers_;
};

}  // namespace

std::unique_ptr<SteppedCall> stepped_call_of(std::shared_ptr<GroupState> state,
                                             Milliseconds timeout) {
  return std::make_unique<GroupSteppedCall>(std::move(state), timeout);
}

}  // namespace plait::streams
