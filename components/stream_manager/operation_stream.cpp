#include "components/stream_manager/operation_stream.hpp"

#include <fmt/format.h>

namespace plait::streams {

OperationStream::OperationStream(Scheduler& scheduler, Tracer* tracer)
    : core_(std::make_shared<StreamCore>(scheduler)) {
  core_->queue = std::make_shared<StreamQueue>(scheduler);
  if (tracer != nullptr) trace_.emplace(*tracer);
}

void OperationStream::check_usable() const {
  if (const SharedError error = core_->queue->error()) {
    throw Error(error->kind(),
                fmt::format("earlier work on this stream failed, and it takes no more until it is "
                            "synchronized: {}",
                            error->what()));
  }
}

Completion::Reference OperationStream::record() {
  return push([](Operation& /*marker*/) {});
}

void OperationStream::wait_for(Completion& completion) {
  push([&](Operation& operation) { operation.await(completion.retain()); });
}

Completion::Reference OperationStream::run(std::function<bool()> step) {
  return push([&](Operation& operation) { operation.run(std::move(step)); });
}

Completion::Reference OperationStream::run(std::shared_ptr<Work> work) {
  try {
    return push([&](Operation& operation) { operation.run(std::move(work)); });
  } catch (...) {
    // There was no memory for an operation, so none has taken the work.
    const SharedError error = share(current_error());
    work->abandon(*error);
    work->finish(error);
    throw;
  }
}

void OperationStream::synchronize() {
  if (last_) last_->wait();
  if (const SharedError error = core_->queue->take_error()) throw copy_of(*error);
}

void OperationStream::close() {
  if (!last_ || last_->is_finished()) return;
  core_->is_closed.store(true);
  core_->scheduler.ring();
  last_->wait();
}

}  // namespace plait::streams
