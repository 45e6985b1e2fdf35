#pragma once

#include <memory>

#include "apps/library/access.hpp"
#include "apps/library/operation.hpp"
#include "platform/os/fork.hpp"

namespace plait::detail {

class StreamState {
 public:
  explicit StreamState(const Runtime& runtime);
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;
  ~StreamState();

  /// Throws unless work of that runtime may be queued now.
  void check_usable_by(const RuntimeCore* runtime) const;

  [[nodiscard]] bool is_idle() const {
    const Operation* last = Access::operation(last_);
    return last == nullptr || (last->is_finished() && !core_->queue->error());
  }

  /// Queues an operation, after `prepare(operation)`.
  template <class Prepare>
  Event push(Prepare prepare) {
    Operation& operation = Operation::take(core_);
    Event event = Access::event(operation);
    prepare(operation);
    last_ = event;
    operation.retain();
    core_->queue->push(operation);
    return event;
  }

  void synchronize();

  Birthplace birthplace;

 private:
  Runtime runtime_;
  std::shared_ptr<StreamCore> core_;
  Event last_;
};

}  // namespace plait::detail
