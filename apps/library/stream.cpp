#include "plait/stream.hpp"

#include "apps/library/runtime_core.hpp"
#include "apps/library/stream_state.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/stream_manager.capnp.h"

namespace plait {
namespace {

/// A forked child has the memory of its parent's work, but none of the threads that end it.
bool is_inherited(const Completion& completion) {
  return !static_cast<const RuntimeCore*>(completion.host())->birthplace.is_here();
}

}  // namespace

using detail::Access;
using detail::StreamState;

Event::Event(const Event& other) noexcept
    : completion_(other.completion_ != nullptr ? other.completion_->retain().release() : nullptr) {}

void Event::release() noexcept { completion_->release(); }

bool Event::poll() const {
  if (completion_ == nullptr) return true;
  if (!completion_->is_finished()) return false;
  if (const SharedError& error = completion_->error()) throw copy_of(*error);
  return true;
}

void Event::wait() const {
  if (poll()) return;
  if (is_inherited(*completion_)) Access::refuse_inherited("event");
  completion_->wait();
  static_cast<void>(poll());
}

void Event::set_timeout(std::chrono::milliseconds timeout) const {
  if (timeout.count() <= 0) throw Error(ErrorKind::invalid_argument, "a timeout must be positive");
  if (completion_ != nullptr && !completion_->is_finished() && !is_inherited(*completion_))
    completion_->set_timeout(timeout);
}

void Event::on_completion(std::function<void(std::exception_ptr)> callback) const {
  if (completion_ != nullptr) {
    completion_->on_completion(std::move(callback));
    return;
  }
  try {
    callback(nullptr);
  } catch (...) {
    // Dropped, as it would be on a device thread.
  }
}

StreamState::StreamState(const Runtime& runtime)
    : runtime_(runtime), host_(Access::core(runtime).get()) {
  const std::shared_ptr<RuntimeCore>& core = Access::core(runtime);
  const Payload answer =
      core->ask<schema::CreateStream>(actors::stream_manager, [](auto /*request*/) {});
  stream_ = core->handles().take<WorkStream>(answer.as<schema::CreateStream::Reply>().getQueue());
  stream_->set_host(core);
}

StreamState::~StreamState() {
  if (birthplace.is_here()) stream_->close();
}

WorkStream& StreamState::stream_for(const StreamHost* runtime) const {
  if (runtime != host_)
    throw Error(ErrorKind::invalid_argument, "the stream belongs to another runtime");
  stream_->check_usable();
  return *stream_;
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

Event Stream::record() { return Access::event(Access::state(*this).stream().record()); }

void Stream::wait_for(const Event& event) {
  const StreamState& state = Access::state(*this);
  if (Completion* awaited = Access::completion(event))
    state.stream_for(awaited->host()).wait_for(*awaited);
}

Event Stream::run(std::function<bool()> step) {
  const StreamState& state = Access::state(*this);
  if (!step) throw Error(ErrorKind::invalid_argument, "the work for a stream is an empty function");
  return Access::event(state.stream().run(std::move(step)));
}

void Stream::synchronize() { Access::state(*this).stream().synchronize(); }

}  // namespace plait
