#include "apps/library/communicator_state.hpp"

#include <fmt/format.h>

#include "apps/library/runtime_core.hpp"
#include "apps/library/started_transfers.hpp"
#include "apps/library/stream_state.hpp"
#include "apps/library/tracing.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/schemas/transport_manager.capnp.h"

namespace plait::detail {

CommunicatorState::CommunicatorState(const Runtime& runtime, const Settings& settings, int rank,
                                     int size)
    : runtime_(runtime),
      core_(Access::core(runtime)),
      settings_(settings),
      rank_(rank),
      size_(size),
      transfers_(std::make_shared<StreamCore>()) {
  transfers_->runtime = core_;
  transfers_->started = std::make_shared<StartedTransfers>(core_->threads());
  for (auto& array : block_arrays) array.resize(size);
  const auto group = std::make_shared<Group>(settings.name, rank, size, core_->threads());
  member_ = std::make_shared<Member>(std::shared_ptr<Bus>(core_, &core_->bus()), core_->threads(),
                                     group, core_->handles().put(group));
  member_->is_interrupted = [core = core_.get()] { return core->is_interrupted(); };
  if (Tracer* tracer = core_->tracer()) member_->on_failure = trace_failure(*tracer, group);
}

CommunicatorState::~CommunicatorState() {
  self_.reset();
  RuntimeCore& core = *core_;
  const auto name_group = [this](auto request) { request.setGroup(member_->group_handle); };
  try {
    end_pending_calls();
    if (member_->messenger) core.ask<schema::DetachGroup>(actors::dispatcher, name_group);
    core.ask<schema::CloseEndpoint>(actors::transport_manager, name_group);
  } catch (const std::exception&) {
    // There was no endpoint, or no memory. What is left goes when the runtime stops.
  }
  core.handles().erase(member_->group_handle);
  if (Tracer* tracer = core.tracer()) tracer->flush();
}

void CommunicatorState::end_pending_calls() {
  const auto has_callers = [this] { return in_collective_.load() || member_->callers.load() > 0; };
  if (member_->queued.load() == 0 && !has_callers()) {
    transfers_->started->end_all();
    return;
  }
  const Error cause(
      ErrorKind::aborted,
      fmt::format("rank {} destroyed group \"{}\" with calls pending", rank_, settings_.name));
  const bool has_collectives = in_collective_.load() || member_->turn.load() != calls_ + 1;
  has_collectives ? member_->fail(cause) : member_->group->fail_alone(cause);
  transfers_->started->end_all();
  // Those that have not begun will find the group failed, and touch nothing.
  wait_until(member_->scheduler, never, [this] { return member_->running.load() == 0; });
  // `exit` destroys a static communicator under its callers. One of them may be this very thread,
  // in a signal handler, so the wait has an end.
  const TimePoint deadline = member_->scheduler.now() + std::chrono::seconds(2);
  while (has_callers() && member_->scheduler.now() < deadline)
    std::this_thread::sleep_for(Milliseconds(1));
}

void CommunicatorState::refuse_timeout() {
  throw Error(ErrorKind::invalid_argument,
              "a call's timeout must be positive; plait::forever has no end");
}

const ExecutableCache::Entry& CommunicatorState::prepare(const CallKind& kind) {
  if (member_->group->failed()) throw member_->failure();
  try {
    const Payload answer = core_->ask<schema::Prepare>(actors::dispatcher, [&](auto request) {
      request.setGroup(member_->group_handle);
      auto call = request.initCall();
      call.setCollective(static_cast<std::uint8_t>(kind.collective));
      call.setType(static_cast<std::uint8_t>(kind.type));
      call.setOp(static_cast<std::uint8_t>(kind.op));
      call.setRoot(kind.root);
      call.setInPlace(kind.in_place);
      call.setBytes(kind.bytes);
    });
    const auto prepared = answer.as<schema::Prepare::Reply>();
    return cache_.add({.kind = kind.key(),
                       .least_bytes = prepared.getLeastBytes(),
                       .most_bytes = prepared.getMostBytes(),
                       .executable = core_->handles().take<Executable>(prepared.getExecutable()),
                       .algorithm = prepared.getAlgorithm(),
                       .scratch_bytes = prepared.getScratchBytes()});
  } catch (...) {
    const Error cause = current_error();
    const Error error(cause.kind(),
                      fmt::format("{} on group \"{}\": rank {} cannot prepare it: {}",
                                  name_of(kind.collective), settings_.name, rank_, cause.what()));
    // The other ranks would wait for a call that is not coming.
    if (error.kind() != ErrorKind::invalid_argument) member_->fail(error);
    throw copy_of(error);
  }
}

Event CommunicatorState::enqueue(const std::shared_ptr<Executable>& executable, Call& call,
                                 Stream& stream, Milliseconds timeout) {
  StreamState& queue = Access::state(stream);
  queue.check_usable_by(core_.get());
  return queue.push([&](Operation& operation) {
    call.signature.number = calls_ + 1;
    operation.run(member_, executable, call, timeout);
    give_number(call);  // Only now, since that may have run out of memory.
  });
}

Event CommunicatorState::submit(std::span<Transfer> batch, const CallOptions& how) {
  const Milliseconds timeout = timeout_of(how.timeout);
  if (how.stream != nullptr) {
    StreamState& queue = Access::state(*how.stream);
    queue.check_usable_by(core_.get());
    return queue.push([&](Operation& operation) {
      if (!batch.empty()) operation.run(member_, batch, timeout, queue.is_idle());
    });
  }
  const auto leave = [](std::atomic<int>* count) { count->fetch_sub(1); };
  member_->callers.fetch_add(1);
  const std::unique_ptr<std::atomic<int>, decltype(leave)> inside(&member_->callers);
  TransferRun run(*member_, batch, timeout);
  if (!batch.empty()) drive(run, member_->scheduler, spins_);
  return {};
}

Event CommunicatorState::start(const Transfer& transfer, std::optional<Milliseconds> timeout) {
  return transfers_->started->start(transfers_, member_, transfer, timeout_of(timeout));
}

}  // namespace plait::detail
