#pragma once

#include "components/dispatcher/graph/run_memory.hpp"
#include "components/dispatcher/graph/run_meter.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {

/// One thread at a time, the *driver*, takes a run through its stages. It queues a kernel as soon
/// as those before it are queued, since the queue keeps their order. It starts a task once they are
/// done, and steps it between its own share of the kernels' work. So a rank with one core overlaps
/// as far as the links' buffers allow, and no thread competes with it.
///
/// Which stage is ready is left to a subclass.
class DrivenRun : public GraphRun {
 public:
  DrivenRun(std::shared_ptr<const BoundGraph> graph, Team team);

  void submit(std::span<const std::int64_t> sizes, std::span<const ConstBuffer> inputs,
              std::span<const Buffer> outputs, bool on_stream) final;
  void finish_here(int spins) final;
  void launch_on(CudaStream stream, int spins) final;
  Timeline measure(const std::function<void()>& run) final;
  Progress step() final { return step_once(true); }
  TimePoint prepare_to_sleep(TimePoint now) final;
  void abandon(const Error& cause) noexcept final;

 protected:
  static constexpr int most_launches_per_step = 64;

  /// One call of a task.
  struct Task {
    enum class State : std::uint8_t { waiting, has_own_input, started, ended };

    TaskRun* run = nullptr;
    State state = State::ended;
    /// It starts when this is done.
    Ticket after = 0;
    Buffer input = {};
    Buffer output = {};
    OtherOperands others = {};
  };

  /// The first may refuse the run with no group failing.
  virtual void check_tasks(bool on_stream) = 0;
  virtual void submit_tasks(bool on_stream) = 0;
  virtual void abandon_tasks(const Error& cause) noexcept = 0;
  /// Once the memory has its addresses.
  virtual void begin_stages() = 0;
  /// Whether it got any further. It returns as soon as a task may have become ready.
  virtual bool launch_kernels() = 0;
  /// Calls `step_task` for each that waits for no other stage to be queued or to end.
  virtual void step_ready_tasks() = 0;
  virtual TimePoint prepare_tasks_to_sleep(TimePoint now) = 0;
  [[nodiscard]] virtual bool has_stages_left() const = 0;

  [[nodiscard]] const BoundGraph& bound() const { return *graph_; }
  RunMemory& memory() { return memory_; }
  Queue& queue() { return *queue_; }
  /// The last ticket that the queue has given, and the last that is known to be done.
  [[nodiscard]] Ticket latest() const { return latest_; }
  [[nodiscard]] Ticket done() const { return done_; }
  Ticket note(Ticket ticket) {
    latest_ = std::max(latest_, ticket);
    return ticket;
  }

  /// While tasks are left, few launches are queued, so that those which lead to one are not held
  /// up.
  bool may_launch(bool has_tasks_left) {
    constexpr Ticket most_queued_before_tasks = 8;
    return queue_->has_room() && (!has_tasks_left || latest_ - done_ < most_queued_before_tasks);
  }
  Ticket launch(std::uint32_t stage, std::span<std::byte* const> buffers,
                std::span<const std::int64_t> sizes, Ticket after);
  void submit_task(TaskRun& run, const BoundGraph::TaskStage& stage, bool on_stream);
  /// Whether it has ended.
  bool step_task(Task& task, const BoundGraph::TaskStage& stage);

 private:
  void finish_after(CudaStream stream, int spins);
  Progress step_once(bool helps);
  void begin();
  void end() noexcept;
  Progress advance(bool helps);
  bool is_well_ahead();
  bool queue_copies(std::span<const RunMemory::Copy> copies, std::size_t& next);
  bool step_tasks();
  Progress progress_of(Task& task, const BoundGraph::TaskStage& stage);

  std::shared_ptr<const BoundGraph> graph_;
  Scheduler& scheduler_;
  Team team_;
  RunMemory memory_;
  std::unique_ptr<Queue> queue_;
  Ticket latest_ = 0;
  Ticket done_ = 0;

  // The run under way.
  RunMeter* meter_ = nullptr;
  bool has_begun_ = false;
  /// The caller's, if the run is only put there and not waited for.
  std::optional<CudaStream> detached_to_;
  SharedError abandoned_for_;
  TimePoint begun_at_;
  TimePoint stay_until_;
  Ticket ports_ready_ = 0;
  std::size_t copied_in_ = 0;
  std::size_t copied_out_ = 0;
  // Of the tasks in this step.
  bool has_task_advanced_ = false;
  bool is_task_started_ = false;
};

/// For a graph whose stages each run once, and for one with a `HostProgram`.
std::unique_ptr<GraphRun> make_staged_run(std::shared_ptr<const BoundGraph> graph, Team team);
std::unique_ptr<GraphRun> make_program_run(std::shared_ptr<const BoundGraph> graph, Team team);

}  // namespace plait
