#include "components/stream_manager/group_calls.hpp"

#include <fmt/format.h>

#include <thread>

#include "components/stream_manager/operation_stream.hpp"
#include "components/stream_manager/started_transfers.hpp"
#include "components/stream_manager/stepped_call.hpp"
#include "platform/threads/waiting.hpp"

namespace plait::streams {

GroupCalls::GroupCalls(std::shared_ptr<GroupState> state)
    : state_(std::move(state)), transfers_(std::make_shared<StreamCore>(state_->scheduler)) {
  transfers_->started = std::make_shared<StartedTransfers>(state_->scheduler);
}

void GroupCalls::set_host(std::shared_ptr<const StreamHost> host) {
  transfers_->host = host;
  state_->host = std::move(host);
}

void GroupCalls::attach(std::shared_ptr<Messenger> messenger, bool is_crowded) {
  state_->messenger = std::move(messenger);
  spins_ = is_crowded ? 0 : spins_with_own_core;
}

void GroupCalls::run(Executable& executable, Call& call, Milliseconds timeout) {
  GroupState& state = *state_;
  state.give_number(call.signature);
  CollectiveRun run(state, &executable, call, timeout);
  drive(run, state.scheduler, spins_);
  run.pass_turn(std::memory_order_release);
}

Completion::Reference GroupCalls::enqueue(WorkStream& stream,
                                          const std::shared_ptr<Executable>& executable, Call& call,
                                          Milliseconds timeout) {
  return static_cast<OperationStream&>(stream).push([&](Operation& operation) {
    call.signature.number = state_->calls + 1;
    operation.run(state_, executable, call, timeout);
    state_->give_number(call.signature);  // Only now, since that may have run out of memory.
  });
}

void GroupCalls::run(std::span<Transfer> batch, Milliseconds timeout) {
  if (batch.empty()) return;
  const auto leave = [](std::atomic<int>* count) { count->fetch_sub(1); };
  state_->callers.fetch_add(1);
  const std::unique_ptr<std::atomic<int>, decltype(leave)> inside(&state_->callers);
  TransferRun run(*state_, batch, timeout);
  drive(run, state_->scheduler, spins_);
}

Completion::Reference GroupCalls::enqueue(WorkStream& stream, std::span<const Transfer> batch,
                                          Milliseconds timeout) {
  auto& own = static_cast<OperationStream&>(stream);
  return own.push([&](Operation& operation) {
    if (!batch.empty()) operation.run(state_, batch, timeout, own.is_idle());
  });
}

Completion::Reference GroupCalls::start(const Transfer& transfer, Milliseconds timeout) {
  return transfers_->started->start(transfers_, state_, transfer, timeout);
}

std::unique_ptr<SteppedCall> GroupCalls::make_stepped_call(Milliseconds timeout) {
  return stepped_call_of(state_, timeout);
}

void GroupCalls::close() {
  GroupState& state = *state_;
  state.is_closed.store(true);
  const auto has_callers = [&] { return has_caller() || state.callers.load() > 0; };
  if (state.pending.load() == 0 && !has_callers()) {
    transfers_->started->end_all();
    return;
  }
  const Error cause(ErrorKind::aborted,
                    fmt::format("rank {} destroyed group \"{}\" with calls pending",
                                state.group->rank(), state.group->name()));
  const bool has_collectives =
      has_caller() || state.turn.load() != state.group->calls().latest() + 1;
  has_collectives ? state.fail(cause) : state.group->fail_alone(cause);
  transfers_->started->end_all();
  // Those that have not begun will find the group failed, and touch nothing.
  wait_until(state.scheduler, never, [&] { return state.running.load() == 0; });
  // `exit` destroys a static communicator under its callers. One of them may be this very thread,
  // in a signal handler, so the wait has an end.
  const TimePoint deadline = state.scheduler.now() + std::chrono::seconds(2);
  while (has_callers() && state.scheduler.now() < deadline)
    std::this_thread::sleep_for(Milliseconds(1));
}

}  // namespace plait::streams
