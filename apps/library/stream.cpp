#include "plait/stream.hpp"

#include <atomic>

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

/// Blocks its stream until it is opened.
class Gate final : public Work {
 public:
  /// Opens the gate with an error, if nobody else has by the time that it is dropped.
  class Key {
   public:
    Key(std::shared_ptr<Gate> gate, std::shared_ptr<RuntimeCore> core)
        : gate_(std::move(gate)), core_(std::move(core)) {}
    Key(const Key&) = delete;
    Key& operator=(const Key&) = delete;
    ~Key() {
      if (is_used_.load()) return;
      open(share({ErrorKind::aborted, "the stream was held for something that never came"}));
    }

    void open(SharedError error) {
      if (is_used_.exchange(true) || !core_->birthplace.is_here()) return;
      gate_->error_ = std::move(error);
      gate_->is_open_.store(true);
      core_->threads().ring();
    }

   private:
    std::shared_ptr<Gate> gate_;
    std::shared_ptr<RuntimeCore> core_;
    std::atomic<bool> is_used_ = false;
  };

  [[nodiscard]] std::string_view name() const override { return "held"; }

  Progress step() override {
    if (is_abandoned_) return Progress::done;
    if (!is_open_.load()) return Progress::blocked;
    if (error_) throw copy_of(*error_);
    return Progress::done;
  }

  TimePoint prepare_to_sleep(TimePoint /*now*/) override { return never; }
  void abandon(const Error& /*cause*/) noexcept override { is_abandoned_ = true; }
  void finish(const SharedError& /*error*/) noexcept override {}

 private:
  SharedError error_;
  std::atomic<bool> is_open_ = false;
  bool is_abandoned_ = false;
};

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

std::function<void(std::exception_ptr)> Stream::hold() {
  const StreamState& state = Access::state(*this);
  state.stream().check_usable();
  const auto gate = std::make_shared<Gate>();
  const auto key = std::make_shared<Gate::Key>(gate, Access::core(state.runtime()));
  state.stream().run(gate);
  return [key](const std::exception_ptr& error) {
    try {
      if (error) std::rethrow_exception(error);
      key->open(nullptr);
    } catch (...) {
      key->open(share(current_error()));
    }
  };
}

Event Stream::run(std::function<bool()> step) {
  const StreamState& state = Access::state(*this);
  if (!step) throw Error(ErrorKind::invalid_argument, "the work for a stream is an empty function");
  return Access::event(state.stream().run(std::move(step)));
}

void Stream::synchronize() { Access::state(*this).stream().synchronize(); }

}  // namespace plait
