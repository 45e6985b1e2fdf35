#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "components/dispatcher/graph/block_order.hpp"
#include "components/dispatcher/graph/memory_map.hpp"
#include "components/dispatcher/graph/ready_blocks.hpp"
#include "components/dispatcher/graph/task.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {

/// Runs the blocks of a graph that are tasks. All but `make_ready` is for the graph's driver.
class TaskRunner {
 public:
  /// `tasks` are for `ir::tasks_of(graph)`. `on_end` hears of each block that has ended.
  TaskRunner(const ir::Graph& graph, const BlockOrder& order, const MemoryMap& memory,
             std::vector<std::shared_ptr<const GraphTask>> tasks,
             std::function<void(std::uint32_t)> on_end);

  void make_ready(std::uint32_t block) { ready_.push(block); }
  [[nodiscard]] bool is_idle() const { return running_.empty(); }

  /// As `MemoryMap::check_reach`.
  void check_reach(std::span<const std::int64_t> port_bytes, std::int64_t batch) const;

  /// Before a run begins. If it throws, there is no run.
  void submit(std::span<const std::uintptr_t> bases, std::int64_t batch);
  /// Takes in the tasks that have become ready.
  void admit();
  /// Steps each that was admitted, and returns whether any advanced. After a failure they all end
  /// at once.
  bool step(std::span<const std::uintptr_t> bases, std::int64_t batch);
  TimePoint prepare_to_sleep(TimePoint now);

  /// The first cause stays, until it is taken.
  void fail(const Error& cause);
  [[nodiscard]] bool has_failed() const { return error_ != nullptr; }
  SharedError take_error() { return std::move(error_); }

 private:
  /// A task's input or output.
  struct Operand {
    Instruction::Place place;
    Instruction::Loop rows = {.full = 0};

    [[nodiscard]] Buffer at(std::span<const std::uintptr_t> bases, std::int64_t batch) const;
  };

  struct Entry {
    std::shared_ptr<const GraphTask> task;
    std::uint32_t block = 0;
    Operand input = {};
    Operand output = {};
    std::unique_ptr<TaskRun> run = nullptr;
    /// Of its own input, where that is its result.
    std::size_t copied_bytes = 0;
    bool has_started = false;
  };

  Progress step(Entry& entry, std::span<const std::uintptr_t> bases, std::int64_t batch);

  std::vector<Entry> entries_;  // In the order of their blocks.
  std::function<void(std::uint32_t)> on_end_;
  ReadyBlocks ready_;
  std::vector<Entry*> running_;
  SharedError error_;
};

}  // namespace plait
