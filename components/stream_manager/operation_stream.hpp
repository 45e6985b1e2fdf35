#pragma once

#include <memory>
#include <optional>

#include "components/stream_manager/operation.hpp"
#include "components/stream_manager/stream_queue.hpp"
#include "components/stream_manager/stream_trace.hpp"
#include "interfaces/stream/work_stream.hpp"

namespace plait::streams {

/// Puts work into operations, and those into its queue.
class OperationStream final : public WorkStream {
 public:
  OperationStream(Scheduler& scheduler, Tracer* tracer);

  void set_host(std::shared_ptr<const StreamHost> host) override { core_->host = std::move(host); }
  void check_usable() const override;
  Completion::Reference record() override;
  void wait_for(Completion& completion) override;
  Completion::Reference run(std::function<bool()> step) override;
  Completion::Reference run(std::shared_ptr<Work> work) override;
  void synchronize() override;
  void close() override;

  [[nodiscard]] bool is_idle() const {
    return !last_ || (last_->is_finished() && !core_->queue->error());
  }

  /// Queues an operation, after `prepare(operation)`.
  template <class Prepare>
  Completion::Reference push(Prepare prepare) {
    Operation& operation = Operation::take(core_);
    Completion::Reference completion(&operation);
    prepare(operation);
    last_ = operation.retain();
    operation.add_reference();
    core_->queue->push(trace_ ? trace_->wrap(operation, operation.name()) : operation);
    return completion;
  }

 private:
  std::shared_ptr<StreamCore> core_;
  std::optional<StreamTrace> trace_;
  Completion::Reference last_;
};

}  // namespace plait::streams
