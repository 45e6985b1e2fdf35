#pragma once

#include <memory>
#include <utility>

#include "components/dispatcher/graph/task.hpp"

namespace plait {

/// A trace node of tuning mode. It notes when its input was ready, in the latest run.
class TraceTask final : public GraphTask {
 public:
  TraceTask(const Clock& clock, std::shared_ptr<TimePoint> ready)
      : clock_(clock), ready_(std::move(ready)) {}

  [[nodiscard]] std::unique_ptr<TaskRun> make_run() const override {
    return std::make_unique<Run>(*this);
  }

 private:
  class Run final : public TaskRun {
   public:
    explicit Run(const TraceTask& task) : task_(task) {}

    void submit(std::size_t /*input_count*/, std::size_t /*output_count*/, bool /*in_place*/,
                DeviceId /*device*/, bool /*on_stream*/) override {}
    void start(ConstBuffer /*input*/, Buffer /*output*/) override {
      *task_.ready_ = task_.clock_.now();
    }
    Progress step() override { return Progress::done; }
    TimePoint prepare_to_sleep(TimePoint now) override { return now; }
    void abandon(const Error& /*cause*/) noexcept override {}

   private:
    const TraceTask& task_;
  };

  const Clock& clock_;
  std::shared_ptr<TimePoint> ready_;
};

}  // namespace plait
