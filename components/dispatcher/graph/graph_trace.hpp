#pragma once

#include <memory>
#include <string>
#include <vector>

#include "components/dispatcher/graph/stage_order.hpp"
#include "components/dispatcher/graph/task.hpp"
#include "interfaces/device/device.hpp"
#include "interfaces/host/tracer.hpp"

namespace plait {

/// Reports one bound graph's runs, tasks and tiles to a tracer. Thread-safe.
class GraphTrace {
 public:
  GraphTrace(Tracer& tracer, const StageOrder& order, std::size_t seats);

  /// `tasks` are for the stages of `order` that are tasks.
  void wrap(const StageOrder& order, std::vector<std::shared_ptr<const GraphTask>>& tasks) const;

  [[nodiscard]] TimePoint now() const { return tracer_.now(); }
  void record_run(TimePoint begin) const { tracer_.record({run_label_, begin, now()}); }
  [[nodiscard]] LaunchWatcher* watcher_of(std::uint32_t stage) const {
    return watchers_[stage].get();
  }

 private:
  Tracer& tracer_;
  std::string name_;
  SharedLabel run_label_;
  /// Kernels with the same name share one.
  std::vector<std::shared_ptr<LaunchWatcher>> watchers_;
};

}  // namespace plait
