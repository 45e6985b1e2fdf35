// The run of a graph with a `HostProgram`. It walks the program ahead of the work, and makes an
// *instance* of each kernel, task and element that it meets, with the values and addresses of that
// moment. Some are in flight at once. Each waits only for those that write what it uses, or read
// what it writes, so a trip's kernels run while the collective of the trip before travels.

#include "components/dispatcher/graph/driven_run.hpp"
#include "components/dispatcher/graph/task_calls.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/kernel.hpp"
#include "interfaces/graph/require.hpp"

namespace plait {
namespace {

class ProgramRun final : public DrivenRun {
 public:
  ProgramRun(std::shared_ptr<const BoundGraph> graph, Team team)
      : DrivenRun(std::move(graph), std::move(team)),
        program_(bound().program),
        at_(program_.steps.size()),
        users_(2 * program_.memories) {
    calls_.reserve(bound().tasks.size());
    for (const BoundGraph::TaskStage& stage : bound().tasks) calls_.emplace_back(*stage.task);
    std::size_t values = 0;
    std::size_t buffers = 0;
    for (const BoundGraph::KernelStage& kernel : bound().kernels) {
      values = std::max(values, bound().size_names->size() + kernel.variables.size());
      buffers = std::max(buffers, kernel.argument_count);
    }
    std::size_t uses = 0;
    for (const Step& step : program_.steps) uses = std::max(uses, step.uses.size());
    for (Instance& instance : instances_) {
      instance.values.reserve(values);
      instance.buffers.reserve(buffers);
      instance.copies.reserve(uses);
    }
    waiting_.reserve(window);
  }

 private:
  using Step = HostProgram::Step;
  /// Of instances, with a bit for each.
  using Set = std::uint32_t;

  static constexpr std::size_t window = 32;
  static constexpr int most_steps_at_once = 256;
  /// Each has its place among its group's calls from the moment when the run is queued.
  static constexpr std::size_t most_queued_calls = 65536;
  static constexpr Ticket not_yet = UINT64_MAX;

  /// It *waits* until it is queued, or if it is a task, until it has ended.
  struct Instance {
    std::uint32_t stage = 0;
    Set waits_for = 0;
    /// `after` holds for all kinds.
    Task task = {};
    /// Its place is free when this is done.
    Ticket ticket = 0;
    std::vector<std::int64_t> values;
    std::vector<std::byte*> buffers;
    /// Its entries in `users_`.
    std::vector<std::uint32_t> copies;
  };

  /// Those that wait, for one copy of a memory.
  struct Users {
    Set all = 0;
    Set writers = 0;
  };

  [[nodiscard]] const BoundGraph::TaskStage& task_at(std::uint32_t stage) const {
    return bound().tasks[bound().index_of_stage[stage]];
  }
  TaskCalls& calls_at(std::uint32_t stage) { return calls_[bound().index_of_stage[stage]]; }
  [[nodiscard]] bool is_task(const Instance& instance) const {
    return bound().order.is_task(instance.stage);
  }

  /// Calls `visit(stage)` for each call of a task that follows from the sizes alone.
  template <class Visit>
  void foresee_tasks(Visit visit) {
    for (std::uint32_t at = 0; at < program_.steps.size() && !calls_.empty();) {
      const Step& step = program_.steps[at];
      const bool is_foreseen = step.has_tasks && !step.depends_on_data;
      if (step.is_flow()) {
        at = is_foreseen ? program_.follow(at, memory().registers()) : step.partner + 1;
        continue;
      }
      // What is foreseen does not depend on it, but shares its registers' steps.
      if (step.operation->kind == ir::Kind::element) program_.set(step, 0, memory().registers());
      if (is_foreseen) visit(at);
      ++at;
    }
  }

  /// Sends and receives have no place among their group's calls.
  [[nodiscard]] bool is_submitted_ahead(std::uint32_t stage) const {
    return on_stream_ && !program_.steps[stage].operation->collective->is_transfer();
  }

  void check_tasks(bool on_stream) override {
    on_stream_ = on_stream;
    for (const BoundGraph::TaskStage& task : bound().tasks) {
      const Step& step = program_.steps[task.stage];
      if (!step.depends_on_data || !is_submitted_ahead(task.stage)) continue;
      ir::refuse(
          fmt::format("{}: a run on a stream needs its collectives known when it is queued, but "
                      "the number or the size of these depends on data; run it with no stream",
                      describe_origin(*step.operation)));
    }
    counts_.assign(calls_.size(), 0);
    std::size_t queued = 0;
    foresee_tasks([&](std::uint32_t stage) {
      task_at(stage).task->check_rows(memory().rows_of(task_at(stage).input));
      if (!is_submitted_ahead(stage)) return;
      ++counts_[bound().index_of_stage[stage]];
      ir::require(++queued <= most_queued_calls,
                  "a run on a stream makes at most {} collective calls; use larger pieces, or run "
                  "it with no stream",
                  most_queued_calls);
    });
    for (std::size_t i = 0; i < calls_.size(); ++i) calls_[i].reserve(counts_[i]);
  }

  void submit_tasks(bool on_stream) override {
    at_ = 0;
    for (TaskCalls& calls : calls_) calls.reset();
    if (!on_stream) return;
    foresee_tasks([&](std::uint32_t stage) {
      if (is_submitted_ahead(stage)) submit_task(calls_at(stage).add(), task_at(stage), true);
    });
  }

  void abandon_tasks(const Error& cause) noexcept override {
    for (const BoundGraph::TaskStage& task : bound().tasks)
      calls_at(task.stage).abandon(cause, at_ <= program_.steps[task.stage].last_chance);
    at_ = program_.steps.size();
  }

  void begin_stages() override {
    waiting_.clear();
    std::ranges::fill(users_, Users());
    for (Instance& instance : instances_) instance.ticket = 0;
    element_read_.reset();
  }

  [[nodiscard]] bool has_stages_left() const override {
    return at_ < program_.steps.size() || !waiting_.empty();
  }

  bool launch_kernels() override {
    int steps = 0;
    while (steps < most_steps_at_once && at_ < program_.steps.size() && take_step()) ++steps;
    bool has_queued = false;
    for (std::size_t i = 0; i < waiting_.size();) {
      Instance& instance = *waiting_[i];
      const bool is_ready = instance.waits_for == 0;
      // A kernel may run at once, which a task before it should not wait for.
      if (is_ready && is_task(instance) && instance.task.state == Task::State::waiting &&
          (has_queued || instance.task.after <= done()))
        return has_queued || steps > 0;
      if (!is_ready || is_task(instance)) {
        ++i;
        continue;
      }
      if (!may_launch(!calls_.empty())) break;
      release(i, put_on_queue(instance));
      has_queued = true;
    }
    return has_queued || steps > 0;
  }

  void step_ready_tasks() override {
    for (std::size_t i = 0; i < waiting_.size();) {
      Instance& instance = *waiting_[i];
      if (instance.waits_for != 0 || !is_task(instance) ||
          !step_task(instance.task, task_at(instance.stage))) {
        ++i;
        continue;
      }
      calls_at(instance.stage).end_first();
      release(i, instance.task.after);
    }
  }

  TimePoint prepare_tasks_to_sleep(TimePoint now) override {
    TimePoint deadline = never;
    for (const Instance* instance : waiting_) {
      if (instance->task.state == Task::State::started)
        deadline = std::min(deadline, instance->task.run->prepare_to_sleep(now));
    }
    return deadline;
  }

  /// False if the walk must wait.
  bool take_step() {
    const Step& step = program_.steps[at_];
    std::int64_t* registers = memory().registers();
    if (step.is_flow()) {
      for (const ir::StorageId storage : step.alternating) memory().take_other_copy(storage);
      at_ = program_.follow(at_, registers);
      return true;
    }
    if (step.operation->kind == ir::Kind::check) {
      const std::int64_t index = registers[step.sizes[0]];
      const std::int64_t extent = registers[step.sizes[1]];
      if (index < 0 || index >= extent) refuse_check(*step.operation, index, extent);
    } else if (step.operation->kind == ir::Kind::element) {
      if (!element_read_) return add_element();
      if (*element_read_ > done()) return false;
      element_read_.reset();
      program_.set(step, load(element_.data(), element_at(at_).type).whole, registers);
    } else if (!(step.has_tasks ? add_task() : add_kernel())) {
      return false;
    }
    ++at_;
    return true;
  }

  [[nodiscard]] const BoundGraph::Operand& element_at(std::uint32_t stage) const {
    return bound().elements[bound().index_of_stage[stage]];
  }

  bool add_element() {
    memory().check_inside(element_at(at_), at_);
    Instance* instance = add_instance();
    if (instance == nullptr) return false;
    instance->task.input = memory().buffer_of(element_at(at_));
    element_read_ = not_yet;
    return true;
  }

  bool add_task() {
    const BoundGraph::TaskStage& stage = task_at(at_);
    TaskCalls& calls = calls_at(at_);
    if (!calls.has_untaken() && calls.is_full()) return false;
    memory().check_operands(stage);
    Instance* instance = add_instance();
    if (instance == nullptr) return false;
    if (!calls.has_untaken()) submit_task(calls.add(), stage, on_stream_);
    instance->task = {&calls.take(), Task::State::waiting, instance->task.after,
                      memory().buffer_of(stage.input), memory().buffer_of(stage.output)};
    instance->task.others = memory().other_operands_of(stage);
    return true;
  }

  bool add_kernel() {
    Instance* instance = add_instance();
    if (instance == nullptr) return false;
    const BoundGraph::KernelStage& kernel = bound().kernels[bound().index_of_stage[at_]];
    instance->values.assign(memory().sizes().begin(), memory().sizes().end());
    for (const BoundGraph::Register variable : kernel.variables)
      instance->values.push_back(memory().registers()[variable]);
    instance->buffers.clear();
    for (const ir::StorageId storage :
         std::span(bound().arguments).subspan(kernel.first_argument, kernel.argument_count))
      instance->buffers.push_back(memory().address_of(storage));
    return true;
  }

  [[nodiscard]] Set set_of(const Instance& instance) const {
    return Set{1} << static_cast<unsigned>(&instance - instances_.data());
  }

  /// For the current step; or null, if the window is full.
  Instance* add_instance() {
    const auto is_free = [&](const Instance& instance) { return instance.ticket <= done(); };
    auto* instance = std::ranges::find_if(instances_, is_free);
    if (instance == instances_.end()) return nullptr;
    instance->stage = at_;
    instance->ticket = not_yet;
    // What is queued already comes earlier in the program.
    instance->task = {.after = latest()};
    instance->waits_for = 0;
    instance->copies.clear();
    const Set own = set_of(*instance);
    for (const HostProgram::Use& use : program_.steps[at_].uses) {
      const bool is_second =
          use.storage != HostProgram::no_storage && memory().is_in_second_copy(use.storage);
      Users& users = users_[instance->copies.emplace_back((2 * use.memory) + (is_second ? 1 : 0))];
      instance->waits_for |= (use.writes ? users.all : users.writers) & ~own;
      users.all |= own;
      if (use.writes) users.writers |= own;
    }
    waiting_.push_back(instance);
    return instance;
  }

  Ticket put_on_queue(const Instance& instance) {
    if (program_.steps[instance.stage].operation->kind != ir::Kind::element)
      return launch(instance.stage, instance.buffers, instance.values, instance.task.after);
    const Buffer& element = instance.task.input;
    return *(element_read_ = note(queue().copy(element_.data(), element.data, bytes_of(element))));
  }

  /// The work of the one at this index of `waiting_` is done when the ticket is.
  void release(std::size_t index, Ticket ticket) {
    Instance& instance = *waiting_[index];
    waiting_.erase(waiting_.begin() + static_cast<std::ptrdiff_t>(index));
    instance.ticket = ticket;
    const Set own = set_of(instance);
    for (const std::uint32_t copy : instance.copies) {
      users_[copy].all &= ~own;
      users_[copy].writers &= ~own;
    }
    for (Instance* later : std::span(waiting_).subspan(index)) {
      if ((later->waits_for & own) != 0) later->task.after = std::max(later->task.after, ticket);
      later->waits_for &= ~own;
    }
  }

  const HostProgram& program_;
  // These two are by task.
  std::vector<TaskCalls> calls_;
  std::vector<std::size_t> counts_;

  // The run under way.
  bool on_stream_ = false;
  std::uint32_t at_;
  std::array<Instance, window> instances_;
  /// In the order of the program.
  std::vector<Instance*> waiting_;
  std::vector<Users> users_;
  /// The walk stands at an element until it has arrived here.
  std::optional<Ticket> element_read_;
  alignas(8) std::array<std::byte, 8> element_{};
};

}  // namespace

std::unique_ptr<GraphRun> make_program_run(std::shared_ptr<const BoundGraph> graph, Team team) {
  return std::make_unique<ProgramRun>(std::move(graph), std::move(team));
}

}  // namespace plait
