// The driver and its helpers, which are jobs of the device threads, all do the same: take a ready
// block, run it in scratch of their own, and make its successors ready. So no block waits for a
// hand-over.
//
// The driver also steps the tasks, between its blocks. So a rank with one core overlaps as far as
// the links' buffers allow, and no thread competes with it. Blocks that lead to a task go first.

#include "components/dispatcher/graph/graph_executor.hpp"

#include <fmt/format.h>

#include <thread>

#include "components/dispatcher/graph/block_order.hpp"
#include "components/dispatcher/graph/graph_trace.hpp"
#include "components/dispatcher/graph/ready_blocks.hpp"
#include "components/dispatcher/graph/task_runner.hpp"
#include "components/dispatcher/graph/translation.hpp"
#include "interfaces/graph/check.hpp"
#include "platform/devices/cpu/kernels/cpu_tile_kernels.hpp"

namespace plait {
namespace {

/// After a task has advanced, its peers are likely to be at it too. The driver then waits this long
/// for them, rather than leave them waiting for a whole block.
constexpr std::chrono::microseconds linger{30};

class GraphExecutor;

class Helper final : public Job {
 public:
  Helper(Scheduler& scheduler, std::weak_ptr<GraphExecutor> executor, std::size_t seat)
      : Job(scheduler), executor_(std::move(executor)), seat_(seat) {}

 private:
  Progress step() noexcept override;

  std::weak_ptr<GraphExecutor> executor_;
  std::size_t seat_;
};

class GraphExecutor final : public GraphExecutable,
                            public std::enable_shared_from_this<GraphExecutor> {
 public:
  GraphExecutor(std::shared_ptr<const ir::Graph> graph, Device& device, Scheduler& scheduler,
                Tracer* tracer, int threads, bool deterministic,
                std::vector<std::shared_ptr<const GraphTask>> tasks)
      : graph_(std::move(graph)),
        scheduler_(scheduler),
        order_(*graph_, deterministic),
        waiting_for_(order_.predecessor_counts.begin(), order_.predecessor_counts.end()),
        urgent_(order_.blocks.size()),
        ready_(order_.blocks.size()) {
    const MemoryMap memory(*graph_, cpu_tile_kernels());
    for (std::uint32_t block = 0; block < order_.blocks.size(); ++block) {
      if (order_.is_task(block)) {
        urgent_end_ = block;
      } else {
        translate(*graph_, order_.blocks[block], memory, cpu_tile_kernels(), locks_, instructions_);
      }
      block_ends_.push_back(instructions_.size());
      if (order_.predecessor_counts[block] == 0) first_blocks_.push_back(block);
    }
    const auto seats = std::clamp<std::size_t>(order_.blocks.size(), 1, threads);
    if (tracer != nullptr) trace_.emplace(*tracer, order_, seats).wrap(order_, tasks);
    tasks_.emplace(*graph_, order_, memory, std::move(tasks),
                   [this](std::uint32_t block) { finish(block, 1); });
    const auto allocate = [&](std::int64_t bytes) {
      return bytes == 0 ? 0
                        : reinterpret_cast<std::uintptr_t>(
                              memory_.emplace_back(device.allocate(bytes)).get());
    };
    std::vector<std::uintptr_t> bases(memory.base_count);
    bases[MemoryMap::workspace] = allocate(memory.workspace_bytes);
    bases_.assign(seats, bases);
    for (auto& of_seat : bases_) of_seat[MemoryMap::scratch] = allocate(memory.scratch_bytes);
    port_bytes_.resize(memory.base_count);
    chosen_.reserve(instructions_.size());
    chosen_of_block_.resize(block_ends_.size());
  }

  void hire_helpers() {
    for (std::size_t seat = 1; seat < bases_.size(); ++seat)
      helpers_.push_back(std::make_shared<Helper>(scheduler_, weak_from_this(), seat));
  }

  void start(std::int64_t batch, std::span<const ConstBuffer> inputs,
             std::span<const Buffer> outputs) override {
    std::size_t base = MemoryMap::first_port;
    const auto bind = [&](ConstBuffer buffer) {
      for (auto& of_seat : bases_) of_seat[base] = reinterpret_cast<std::uintptr_t>(buffer.data);
      port_bytes_[base++] = static_cast<std::int64_t>(bytes_of(buffer));
    };
    std::ranges::for_each(inputs, bind);
    std::ranges::for_each(outputs, bind);
    if (batch != batch_) {
      check_reach(batch);
      choose_instructions(batch);
    }
    batch_ = batch;
    tasks_->submit(bases_[0], batch);
    if (trace_) trace_->begin_run(batch);
    bad_index_.claimed = bad_index_.found = false;
    skipping_ = false;
    unfinished_ = order_.blocks.size();
    for (const std::uint32_t block : first_blocks_) make_ready(block);
    call_for_help(first_blocks_.size());
  }

  Progress step() override {
    tasks_->admit();
    if (!tasks_->is_idle()) {
      note_bad_index();  // What it has spoilt must not reach the peers.
      const bool advanced = tasks_->step(bases_[0], batch_);
      if (tasks_->has_failed()) skipping_ = true;
      const TimePoint now = scheduler_.now();
      if (advanced) stay_until_ = now + linger;
      if (advanced || (now < stay_until_ && !tasks_->is_idle())) return Progress::advanced;
    }
    const bool worked = run_a_block(0);
    if (unfinished_.load() > 0) return worked ? Progress::advanced : Progress::blocked;
    if (trace_) trace_->end_run();
    note_bad_index();
    if (const SharedError error = tasks_->take_error()) throw copy_of(*error);
    return Progress::done;
  }

  TimePoint prepare_to_sleep(TimePoint now) override {
    driver_sleeps_ = true;
    return tasks_->prepare_to_sleep(now);
  }

  int vacate_seats() override {
    helpers_.clear();
    return static_cast<int>(bases_.size());
  }

  bool run_a_block(std::size_t seat) override {
    std::optional<std::uint32_t> block = urgent_.pop();
    if (!block) block = ready_.pop();
    if (!block) return false;
    if (!skipping_.load(std::memory_order_relaxed)) {
      const TimePoint begin = trace_ ? trace_->now() : never;
      for (const Instruction* instruction : chosen_of_block_[*block])
        execute(*instruction, bases_[seat], batch_, bad_index_);
      if (trace_ && !chosen_of_block_[*block].empty()) trace_->record_block(*block, seat, begin);
    }
    finish(*block, seat == 0 && !tasks_->is_idle() ? 1 : 0);
    return true;
  }

 private:
  /// `busy` is 1 if the calling thread may have a task to go back to.
  void finish(std::uint32_t block, std::size_t busy) {
    const std::size_t released = release_successors(block);
    call_for_help(released + busy);
    if (unfinished_.fetch_sub(1) == 1 || released > 1) wake_driver();
  }

  void wake_driver() {
    if (driver_sleeps_.load() && driver_sleeps_.exchange(false)) scheduler_.ring();
  }

  void note_bad_index() {
    if (!bad_index_.claimed || tasks_->has_failed()) return;
    while (!bad_index_.found) std::this_thread::yield();
    tasks_->fail({ErrorKind::invalid_argument,
                  fmt::format("gather: the index {} is outside the table's {} rows",
                              bad_index_.index, bad_index_.rows)});
  }

  void make_ready(std::uint32_t block) {
    if (order_.is_task(block)) {
      tasks_->make_ready(block);
      wake_driver();
    } else {
      (block < urgent_end_ ? urgent_ : ready_).push(block);
    }
  }

  /// Returns how many blocks became ready. A counter that runs out is set for the next run.
  std::size_t release_successors(std::uint32_t node) {
    std::size_t released = 0;
    for (const std::uint32_t next : order_.successors[node]) {
      if (waiting_for_[next].fetch_sub(1) != 1) continue;
      waiting_for_[next].store(order_.predecessor_counts[next], std::memory_order_relaxed);
      if (next < order_.blocks.size()) make_ready(next);
      released += next < order_.blocks.size() ? 1 : release_successors(next);
    }
    return released;
  }

  /// The calling thread takes one of the blocks itself.
  void call_for_help(std::size_t blocks) {
    if (blocks <= 1) return;
    for (const auto& helper : std::span(helpers_).first(std::min(blocks, helpers_.size())))
      helper->wake();
  }

  /// Those with work at this batch, unless all that their block would write is its own scratch.
  void choose_instructions(std::int64_t batch) {
    chosen_.clear();
    for (std::size_t block = 0, next = 0; block < block_ends_.size(); ++block) {
      const std::size_t first = chosen_.size();
      bool has_effect = false;
      for (; next < block_ends_[block]; ++next) {
        if (!has_work(instructions_[next], batch)) continue;
        chosen_.push_back(&instructions_[next]);
        has_effect = has_effect || instructions_[next].places[0].base != MemoryMap::scratch;
      }
      if (!has_effect) chosen_.resize(first);
      chosen_of_block_[block] = std::span(chosen_).subspan(first);
    }
  }

  void check_reach(std::int64_t batch) const {
    for (const Instruction& instruction : instructions_) {
      for (std::size_t operand = 0; operand < Instruction::most_operands; ++operand) {
        const std::uint32_t base = instruction.places[operand].base;
        if (base >= MemoryMap::first_port)
          MemoryMap::check_reach(base, reach_of(instruction, operand, batch), port_bytes_, batch);
      }
    }
    tasks_->check_reach(port_bytes_, batch);
  }

  std::shared_ptr<const ir::Graph> graph_;
  Scheduler& scheduler_;
  BlockOrder order_;
  AddLocks locks_;
  std::vector<Instruction> instructions_;
  std::vector<std::size_t> block_ends_;
  std::vector<std::uint32_t> first_blocks_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<std::shared_ptr<Helper>> helpers_;
  std::optional<TaskRunner> tasks_;
  std::optional<GraphTrace> trace_;
  std::uint32_t urgent_end_ = 0;  // The last task.

  // The run under way.
  std::vector<std::vector<std::uintptr_t>> bases_;  // For each seat; the driver's is 0.
  std::vector<std::int64_t> port_bytes_;            // By base.
  std::int64_t batch_ = -1;
  std::vector<const Instruction*> chosen_;
  std::vector<std::span<const Instruction*>> chosen_of_block_;
  std::vector<std::atomic<std::uint32_t>> waiting_for_;
  ReadyBlocks urgent_;
  ReadyBlocks ready_;
  TimePoint stay_until_;
  std::atomic<bool> skipping_ = false;  // After a failure, blocks end without running.
  std::atomic<std::size_t> unfinished_ = 0;
  std::atomic<bool> driver_sleeps_ = false;
  BadIndex bad_index_;
};

Progress Helper::step() noexcept {
  const std::shared_ptr<GraphExecutor> executor = executor_.lock();
  return executor && executor->run_a_block(seat_) ? Progress::advanced : Progress::done;
}

}  // namespace

std::shared_ptr<GraphExecutable> bind_graph(std::shared_ptr<const ir::Graph> graph, Device& device,
                                            Scheduler& scheduler, Tracer* tracer, int threads,
                                            bool deterministic,
                                            std::vector<std::shared_ptr<const GraphTask>> tasks) {
  if (std::ranges::any_of(graph->storages, &ir::Storage::unknown))
    ir::refuse("some shapes are not known; the graph needs the pass shape_inference");
  ir::check_complete(*graph);
  const auto executor =
      std::make_shared<GraphExecutor>(std::move(graph), device, scheduler, tracer,
                                      std::max(threads, 1), deterministic, std::move(tasks));
  executor->hire_helpers();
  return executor;
}

}  // namespace plait
