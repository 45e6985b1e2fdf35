#include "components/dispatcher/graph/driven_run.hpp"

#include <kj/common.h>

#include "components/dispatcher/graph/team_run.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/require.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {

DrivenRun::DrivenRun(std::shared_ptr<const BoundGraph> graph, Team team)
    : graph_(std::move(graph)),
      scheduler_(graph_->setting.scheduler),
      team_(std::move(team)),
      memory_(*graph_),
      queue_(graph_->setting.device.make_queue()) {
  queue_->share(graph_->setting.threads, team_ != nullptr);
}

void DrivenRun::submit(std::span<const std::int64_t> sizes, std::span<const ConstBuffer> inputs,
                       std::span<const Buffer> outputs, bool on_stream) {
  memory_.bind(sizes, inputs, outputs);
  for (const BoundGraph::TaskStage& stage : graph_->tasks) stage.task->check_usable();
  check_tasks(on_stream);
  has_begun_ = false;
  detached_to_.reset();
  abandoned_for_ = nullptr;
  if (on_stream) queue_->follow({});
  try {
    submit_tasks(on_stream);
  } catch (...) {
    abandon_tasks(current_error());
    throw;
  }
}

void DrivenRun::finish_here(int spins) { finish_after({}, spins); }

void DrivenRun::launch_on(CudaStream stream, int spins) {
  const bool needs_host = !graph_->tasks.empty() || !graph_->elements.empty() ||
                          graph_->setting.device_id != DeviceId::cuda || memory_.has_staged();
  if (needs_host) return finish_after(stream, spins);
  detached_to_ = stream;
  while (step_once(false) != Progress::done) {
  }
}

void DrivenRun::finish_after(CudaStream stream, int spins) {
  try {
    queue_->follow(stream);
  } catch (const Error& error) {
    abandon(error);
  }
  if (step_once(false) == Progress::done) return;
  const auto lead = [&] { drive(*this, scheduler_, spins); };
  if (!team_ || graph_->setting.threads == 1) return lead();
  run_with_team(team_, graph_->setting.threads, *queue_, scheduler_, std::cref(lead));
}

Timeline DrivenRun::measure(const std::function<void()>& run) {
  ir::require(queue_->tells_watchers(),
              "this device cannot tell when its cores work, so it has no timeline; compile for "
              "the device \"cpu\"");
  RunMeter meter(*graph_->graph, scheduler_, graph_->setting.threads, graph_->trace.get());
  meter_ = &meter;
  const auto forget = kj::defer([this] { meter_ = nullptr; });
  run();
  return meter.finish();
}

TimePoint DrivenRun::prepare_to_sleep(TimePoint now) {
  try {
    if (done_ < latest_) queue_->request_wake(done_ + 1);
    return prepare_tasks_to_sleep(now);
  } catch (...) {
    abandoned_for_ = share(current_error());
    return now;
  }
}

void DrivenRun::abandon(const Error& cause) noexcept {
  abandoned_for_ = share(cause);
  if (!has_begun_) abandon_tasks(cause);
}

Progress DrivenRun::step_once(bool helps) {
  try {
    if (abandoned_for_) throw copy_of(*abandoned_for_);
    if (!std::exchange(has_begun_, true)) begin();
    const Progress progress = advance(helps);
    if (progress == Progress::done && detached_to_) queue_->end_detached();
    if (progress == Progress::done) end();
    return progress;
  } catch (...) {
    abandon_tasks(current_error());
    end();
    throw;
  }
}

void DrivenRun::begin() {
  if (graph_->trace) begun_at_ = graph_->trace->now();
  copied_in_ = copied_out_ = 0;
  if (detached_to_) {
    memory_.lay_out(queue_->begin_detached(*detached_to_, memory_.workspace_bytes()));
  } else {
    memory_.acquire();
  }
  begin_stages();
}

void DrivenRun::end() noexcept {
  queue_->drain();
  done_ = latest_;
  memory_.release();
  if (graph_->trace && has_begun_) graph_->trace->record_run(begun_at_);
}

Progress DrivenRun::advance(bool helps) {
  // With enough queued, further launches are left for moments when the driver has to wait anyway.
  if (helps && is_well_ahead() && queue_->help(0)) return Progress::advanced;
  bool advanced = queue_copies(memory_.copies_in, copied_in_);
  const bool has_ports = copied_in_ == memory_.copies_in.size();
  if (has_ports) {
    if (advanced) ports_ready_ = latest_;
    advanced = launch_kernels() || advanced;
  }
  const bool is_all_queued = has_ports && !has_stages_left();
  if (is_all_queued) advanced = queue_copies(memory_.copies_out, copied_out_) || advanced;
  // Also with nothing under way, since work that ran at once may have failed.
  static_cast<void>(queue_->poll(done_));
  for (; done_ < latest_ && queue_->poll(done_ + 1); ++done_) advanced = true;
  if (is_all_queued && done_ == latest_ && copied_out_ == memory_.copies_out.size())
    return Progress::done;
  if (has_ports && !graph_->tasks.empty() && step_tasks()) return Progress::advanced;
  return (helps && queue_->help(0)) || advanced ? Progress::advanced : Progress::blocked;
}

bool DrivenRun::is_well_ahead() {
  constexpr Ticket enough_queued = 8;
  return graph_->setting.device_id == DeviceId::cpu && graph_->tasks.empty() &&
         latest_ - done_ > enough_queued && !queue_->poll(latest_ - enough_queued);
}

bool DrivenRun::queue_copies(std::span<const RunMemory::Copy> copies, std::size_t& next) {
  const std::size_t first = next;
  for (; next < copies.size() && queue_->has_room(); ++next)
    note(queue_->copy(copies[next].to, copies[next].from, copies[next].bytes));
  return next != first;
}

Ticket DrivenRun::launch(std::uint32_t stage, std::span<std::byte* const> buffers,
                         std::span<const std::int64_t> sizes, Ticket after) {
  LaunchWatcher* watcher = graph_->trace.get();
  return note(
      queue_->launch({.program = graph_->kernels[graph_->index_of_stage[stage]].program.get(),
                      .buffers = buffers,
                      .sizes = sizes,
                      .after = std::max(after, ports_ready_),
                      .watcher = meter_ != nullptr ? meter_ : watcher}));
}

void DrivenRun::submit_task(TaskRun& run, const BoundGraph::TaskStage& stage, bool on_stream) {
  run.submit(memory_.count_of(stage.input), memory_.count_of(stage.output), stage.is_in_place,
             graph_->setting.device_id, on_stream);
}

// Whether the driver should come back to them before it helps with a kernel.
bool DrivenRun::step_tasks() {
  // After a task has advanced, its peers are likely to be at it too. The driver then waits this
  // long for them, rather than leave them waiting for a whole tile.
  constexpr std::chrono::microseconds linger{30};
  has_task_advanced_ = is_task_started_ = false;
  step_ready_tasks();
  if (!is_task_started_) return has_task_advanced_;
  const TimePoint now = scheduler_.now();
  if (has_task_advanced_) stay_until_ = now + linger;
  return has_task_advanced_ || now < stay_until_;
}

bool DrivenRun::step_task(Task& task, const BoundGraph::TaskStage& stage) {
  const Progress progress = progress_of(task, stage);
  if (progress == Progress::done) {
    task.state = Task::State::ended;
    if (meter_ != nullptr) meter_->end_task(graph_->order.stages[stage.stage][0]);
  }
  has_task_advanced_ = has_task_advanced_ || progress != Progress::blocked;
  is_task_started_ = is_task_started_ || task.state == Task::State::started;
  return progress == Progress::done;
}

Progress DrivenRun::progress_of(Task& task, const BoundGraph::TaskStage& stage) {
  if (task.state == Task::State::started) return task.run->step();
  if (std::max(task.after, ports_ready_) > done_) return Progress::blocked;
  if (task.state == Task::State::waiting && !stage.is_in_place && stage.task->keeps_own_input()) {
    if (!queue_->has_room()) return Progress::blocked;
    task.after = note(queue_->copy(task.output.data, task.input.data, bytes_of(task.input)));
    task.state = Task::State::has_own_input;
    return Progress::advanced;
  }
  task.state = Task::State::started;
  if (meter_ != nullptr) meter_->begin_task(graph_->order.stages[stage.stage][0]);
  if (!stage.others.empty()) task.run->set_other_operands(task.others);
  task.run->start(task.input, task.output);
  // At its start it is never blocked: a driver on its way to sleep has not asked it for a wake-up.
  return task.run->step() == Progress::done ? Progress::done : Progress::advanced;
}

}  // namespace plait
