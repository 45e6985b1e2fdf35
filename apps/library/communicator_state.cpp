#include "apps/library/communicator_state.hpp"

#include "apps/library/runtime_core.hpp"
#include "apps/library/stream_state.hpp"
#include "interfaces/collective/preparing.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/schemas/stream_manager.capnp.h"
#include "interfaces/schemas/transport_manager.capnp.h"

namespace plait::detail {

CommunicatorState::CommunicatorState(const Runtime& runtime, const Settings& settings, int rank,
                                     int size)
    : runtime_(runtime),
      core_(Access::core(runtime)),
      settings_(settings),
      rank_(rank),
      size_(size),
      group_(std::make_shared<Group>(settings.name, rank, size, core_->threads())),
      group_handle_(core_->handles().put(group_)) {
  try {
    for (auto& array : block_arrays) array.resize(size);
    const Payload answer = core_->ask<schema::CreateCallOrder>(
        actors::stream_manager, [this](auto request) { request.setGroup(group_handle_); });
    order_ =
        core_->handles().take<CallOrder>(answer.as<schema::CreateCallOrder::Reply>().getOrder());
    order_->set_host(core_);
  } catch (...) {
    core_->handles().erase(group_handle_);
    throw;
  }
}

CommunicatorState::~CommunicatorState() {
  RuntimeCore& core = *core_;
  const auto name_group = [this](auto request) { request.setGroup(group_handle_); };
  try {
    order_->close();
    flush_reports();
    if (is_attached_) core.ask<schema::DetachGroup>(actors::dispatcher, name_group);
    core.ask<schema::CloseEndpoint>(actors::transport_manager, name_group);
  } catch (const std::exception&) {
    // There was no endpoint, or no memory. What is left goes when the runtime stops.
  }
  core.handles().erase(group_handle_);
  if (Tracer* tracer = core.tracer()) tracer->flush();
}

void CommunicatorState::attach(std::shared_ptr<Messenger> messenger, bool is_crowded,
                               bool uses_network) {
  order_->attach(std::move(messenger), is_crowded);
  is_attached_ = true;
  is_crowded_ = is_crowded;
  uses_network_ = uses_network;
}

void CommunicatorState::flush_reports() const {
  core_->ask<schema::FlushReports>(actors::stream_manager, [](auto /*request*/) {});
}

void CommunicatorState::refuse_timeout() {
  throw Error(ErrorKind::invalid_argument,
              "a call's timeout must be positive; plait::forever has no end");
}

const ExecutableCache::Entry& CommunicatorState::prepare(const CallKind& kind) {
  if (group_->failed()) throw order_->failure();
  try {
    const Payload answer = core_->ask<schema::Prepare>(actors::dispatcher, [&](auto request) {
      request.setGroup(group_handle_);
      encode(kind, request);
    });
    const auto reply = answer.as<schema::Prepare::Reply>();
    return cache_.add(
        cache_entry(kind, reply, core_->handles().take<Executable>(reply.getExecutable())));
  } catch (...) {
    throw fail_to_prepare(kind.collective, *group_, *order_, current_error());
  }
}

WorkStream& CommunicatorState::usable(const Stream& stream) const {
  return Access::state(stream).stream_for(core_.get());
}

Event CommunicatorState::submit(std::span<Transfer> batch, const CallOptions& how) {
  const Milliseconds timeout = timeout_of(how.timeout);
  if (how.stream != nullptr)
    return Access::event(order_->enqueue(usable(*how.stream), batch, timeout));
  order_->run(batch, timeout);
  return {};
}

Event CommunicatorState::start(const Transfer& transfer, std::optional<Milliseconds> timeout) {
  return Access::event(order_->start(transfer, timeout_of(timeout)));
}

}  // namespace plait::detail
