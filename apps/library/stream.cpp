#include "plait/stream.hpp"

#include <fmt/format.h>

#include "apps/library/runtime_core.hpp"
#include "apps/library/stream_state.hpp"
#include "apps/library/tracing.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/stream_manager.capnp.h"

namespace plait {

using detail::Access;
using detail::Operation;
using detail::StreamState;

Event::Event(const Event& other) noexcept : operation_(other.operation_) {
  if (operation_ != nullptr) operation_->retain();
}

void Event::release() noexcept { operation_->release(); }

bool Event::poll() const {
  if (operation_ == nullptr) return true;
  if (!operation_->is_finished()) return false;
  operation_->throw_error();
  return true;
}

void Event::wait() const {
  if (operation_ == nullptr) return;
  operation_->wait();
  operation_->throw_error();
}

void Event::set_timeout(std::chrono::milliseconds timeout) const {
  if (timeout.count() <= 0) throw Error(ErrorKind::invalid_argument, "a timeout must be positive");
  if (operation_ != nullptr && !operation_->is_finished()) operation_->set_timeout(timeout);
}

void Event::on_completion(std::function<void(std::exception_ptr)> callback) const {
  if (operation_ != nullptr) {
    operation_->on_completion(std::move(callback));
    return;
  }
  try {
    callback(nullptr);
  } catch (...) {
    // Dropped, as it would be on a device thread.
  }
}

StreamState::StreamState(const Runtime& runtime)
    : runtime_(runtime), core_(std::make_shared<detail::StreamCore>()) {
  core_->runtime = Access::core(runtime);
  const Payload answer =
      core_->runtime->ask<schema::CreateStream>(actors::stream_manager, [](auto /*request*/) {});
  core_->queue = core_->runtime->handles().take<WorkQueue>(
      answer.as<schema::CreateStream::Reply>().getQueue());
  if (Tracer* tracer = core_->runtime->tracer()) core_->queue = trace_stream(*tracer, core_->queue);
}

StreamState::~StreamState() {
  Operation* last = Access::operation(last_);
  if (last == nullptr || last->is_finished() || !birthplace.is_here()) return;
  core_->destroyed.store(true);
  core_->runtime->threads().ring();
  last->wait();
}

void StreamState::check_usable_by(const RuntimeCore* runtime) const {
  if (runtime != core_->runtime.get()) {
    throw Error(ErrorKind::invalid_argument, "the stream belongs to another runtime");
  }
  if (const SharedError error = core_->queue->error()) {
    throw Error(error->kind(),
                fmt::format("earlier work on this stream failed, and it takes no more until it is "
                            "synchronized: {}",
                            error->what()));
  }
}

void StreamState::synchronize() {
  if (Operation* last = Access::operation(last_)) last->wait();
  if (const SharedError error = core_->queue->take_error()) throw copy_of(*error);
}

StreamState& Access::state(const Stream& stream) {
  if (!stream.state_) refuse_moved_from("stream");
  if (!stream.state_->birthplace.is_here()) refuse_inherited("stream");
  return *stream.state_;
}

Stream::Stream(const Runtime& runtime) : state_(std::make_unique<StreamState>(runtime)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

Event Stream::record() {
  return Access::state(*this).push([](Operation& /*marker*/) {});
}

void Stream::wait_for(const Event& event) {
  StreamState& state = Access::state(*this);
  const Operation* awaited = Access::operation(event);
  if (awaited == nullptr) return;
  state.check_usable_by(awaited->runtime());
  state.push([&](Operation& operation) { operation.await(event); });
}

Event Stream::run(std::function<bool()> step) {
  StreamState& state = Access::state(*this);
  if (!step) throw Error(ErrorKind::invalid_argument, "the work for a stream is an empty function");
  return state.push([&](Operation& operation) { operation.run(std::move(step)); });
}

void Stream::synchronize() { Access::state(*this).synchronize(); }

}  // namespace plait
