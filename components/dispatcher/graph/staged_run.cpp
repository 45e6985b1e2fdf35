// The run of a graph whose stages each run once. `StageOrder` says which waits for which.

#include "components/dispatcher/graph/driven_run.hpp"
#include "interfaces/collective/executable.hpp"

namespace plait {
namespace {

class StagedRun final : public DrivenRun {
 public:
  StagedRun(std::shared_ptr<const BoundGraph> graph, Team team)
      : DrivenRun(std::move(graph), std::move(team)), order_(bound().order) {
    for (const BoundGraph::TaskStage& stage : bound().tasks)
      tasks_.push_back({runs_.emplace_back(stage.task->make_run()).get()});
    overlaps_.resize(tasks_.size());
    for (const auto& [stage, bands] : order_.bands) {
      const std::uint32_t index = bound().index_of_stage[stage];
      overlaps_[index] = {bound().place_bands(index),
                          bound().tasks[index].task->paced_parts() != 0};
      if (overlaps_[index].is_paced) runs_[index]->follow(overlaps_[index].pace);
    }
    ready_kernels_.reserve(bound().kernels.size());
    ready_tasks_.reserve(tasks_.size());
    admitted_tasks_.reserve(tasks_.size());
  }

 private:
  static constexpr Ticket unlaunched = UINT64_MAX;

  /// How far a task and its bands have come.
  struct Overlap {
    BandPlaces bands;
    /// If not, it waits for all its writers, and its readers wait for its end.
    bool is_paced = false;
    Pace pace = {};
    std::size_t ended_writers = 0;
    std::size_t released_readers = 0;
  };

  void check_tasks(bool /*on_stream*/) override {
    for (const BoundGraph::TaskStage& stage : bound().tasks) memory().check_operands(stage);
  }

  void submit_tasks(bool on_stream) override {
    for (std::size_t i = 0; i < tasks_.size(); ++i) {
      tasks_[i].state = Task::State::waiting;
      submit_task(*tasks_[i].run, bound().tasks[i], on_stream);
    }
  }

  void abandon_tasks(const Error& cause) noexcept override {
    for (Task& task : tasks_) {
      if (std::exchange(task.state, Task::State::ended) != Task::State::ended)
        task.run->abandon(cause);
    }
  }

  void begin_stages() override {
    waiting_for_ = order_.predecessor_counts;
    after_.assign(waiting_for_.size(), 0);
    if (!order_.bands.empty()) tickets_.assign(order_.stages.size(), unlaunched);
    for (Overlap& overlap : overlaps_) {
      overlap.pace = {};
      overlap.ended_writers = overlap.released_readers = 0;
    }
    ready_kernels_.clear();
    ready_tasks_.clear();
    admitted_tasks_.clear();
    stages_left_ = order_.stages.size();
    tasks_left_ = tasks_.size();
    for (const std::uint32_t stage : bound().first_stages) make_ready(stage);
  }

  [[nodiscard]] bool has_stages_left() const override { return stages_left_ > 0; }

  /// In the order of the graph's list, as far as they are ready.
  bool launch_kernels() override {
    int launched = 0;
    for (; launched < most_launches_per_step && !ready_kernels_.empty() &&
           may_launch(tasks_left_ > 0);
         ++launched) {
      std::ranges::pop_heap(ready_kernels_, std::greater());
      const std::uint32_t stage = ready_kernels_.back();
      ready_kernels_.pop_back();
      const BoundGraph::KernelStage& kernel = bound().kernels[bound().index_of_stage[stage]];
      end_stage(stage,
                launch(stage, memory().arguments_of(kernel), memory().sizes(), after_[stage]));
      if (!ready_tasks_.empty()) return true;
    }
    return launched > 0;
  }

  void step_ready_tasks() override {
    admitted_tasks_.insert(admitted_tasks_.end(), ready_tasks_.begin(), ready_tasks_.end());
    ready_tasks_.clear();
    std::erase_if(admitted_tasks_, [&](std::uint32_t index) {
      Overlap& overlap = overlaps_[index];
      if (!admit_input(overlap)) return false;
      const bool has_ended = step_task(tasks_[index], bound().tasks[index]);
      release_readers(overlap, has_ended ? Pace::all : overlap.pace.output_bytes);
      if (!has_ended) return false;
      --tasks_left_;
      end_stage(bound().tasks[index].stage, tasks_[index].after);
      return true;
    });
  }

  TimePoint prepare_tasks_to_sleep(TimePoint now) override {
    TimePoint deadline = never;
    for (const std::uint32_t index : admitted_tasks_) {
      if (tasks_[index].state == Task::State::started)
        deadline = std::min(deadline, tasks_[index].run->prepare_to_sleep(now));
    }
    return deadline;
  }

  /// Whether the task has enough input to begin.
  bool admit_input(Overlap& overlap) const {
    const auto& writers = overlap.bands.writers;
    std::size_t& ended = overlap.ended_writers;
    while (ended < writers.size() && tickets_[writers[ended].stage] <= done()) ++ended;
    overlap.pace.input_bytes = ended < writers.size() ? writers[ended].bytes : Pace::all;
    return overlap.is_paced ? overlap.pace.input_bytes > 0 : ended == writers.size();
  }

  void release_readers(Overlap& overlap, std::size_t bytes) {
    const auto& readers = overlap.bands.readers;
    for (std::size_t& next = overlap.released_readers;
         next < readers.size() && readers[next].bytes <= bytes; ++next) {
      if (--waiting_for_[readers[next].stage] == 0) make_ready(readers[next].stage);
    }
  }

  /// The stage's work is done when this ticket is.
  void end_stage(std::uint32_t stage, Ticket ticket) {
    --stages_left_;
    if (!tickets_.empty()) tickets_[stage] = ticket;
    release_successors(stage, ticket);
  }

  void release_successors(std::uint32_t node, Ticket ticket) {
    for (const std::uint32_t next : order_.successors[node]) {
      after_[next] = std::max(after_[next], ticket);
      if (--waiting_for_[next] != 0) continue;
      next < order_.stages.size() ? make_ready(next) : release_successors(next, after_[next]);
    }
  }

  void make_ready(std::uint32_t stage) {
    if (!order_.is_task(stage)) {
      ready_kernels_.push_back(stage);
      std::ranges::push_heap(ready_kernels_, std::greater());
      return;
    }
    const std::uint32_t index = ready_tasks_.emplace_back(bound().index_of_stage[stage]);
    tasks_[index].after = after_[stage];
    tasks_[index].input = memory().buffer_of(bound().tasks[index].input);
    tasks_[index].output = memory().buffer_of(bound().tasks[index].output);
    tasks_[index].others = memory().other_operands_of(bound().tasks[index]);
  }

  const StageOrder& order_;
  std::vector<std::unique_ptr<TaskRun>> runs_;
  std::vector<Task> tasks_;
  std::vector<Overlap> overlaps_;  // By task.

  // The run under way.
  std::size_t stages_left_ = 0;
  std::size_t tasks_left_ = 0;
  std::vector<std::uint32_t> waiting_for_;  // By node, as is `after_`.
  std::vector<Ticket> after_;
  std::vector<Ticket> tickets_;               // By stage, if any task has bands.
  std::vector<std::uint32_t> ready_kernels_;  // A heap of stages.
  std::vector<std::uint32_t> ready_tasks_;
  std::vector<std::uint32_t> admitted_tasks_;
};

}  // namespace

std::unique_ptr<GraphRun> make_staged_run(std::shared_ptr<const BoundGraph> graph, Team team) {
  return std::make_unique<StagedRun>(std::move(graph), std::move(team));
}

}  // namespace plait
