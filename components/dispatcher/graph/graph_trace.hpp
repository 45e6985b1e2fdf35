#pragma once

#include <memory>
#include <string>
#include <vector>

#include "components/dispatcher/graph/block_order.hpp"
#include "components/dispatcher/graph/task.hpp"
#include "interfaces/host/tracer.hpp"

namespace plait {

/// Reports one bound graph's runs, tasks and tiles to a tracer.
class GraphTrace {
 public:
  GraphTrace(Tracer& tracer, const BlockOrder& order, std::size_t seats);

  /// `tasks` are for the blocks of `order` that are tasks.
  void wrap(const BlockOrder& order, std::vector<std::shared_ptr<const GraphTask>>& tasks) const;

  // For the driver.
  void begin_run(std::int64_t batch);
  void end_run();

  // For any thread, in a seat of its own.
  [[nodiscard]] TimePoint now() const { return tracer_.now(); }
  void record_block(std::uint32_t block, std::size_t seat, TimePoint begin) const;

 private:
  Tracer& tracer_;
  std::string name_;
  TraceEvent run_;
  /// Blocks with the same operations share a row of labels, which has one for each seat.
  std::vector<std::vector<SharedLabel>> labels_;
  std::vector<std::uint32_t> row_of_block_;
};

}  // namespace plait
