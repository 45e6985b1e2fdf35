#include "apps/library/graph/compiled_state.hpp"

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/stream_state.hpp"
#include "platform/formats/gradient_profile.hpp"
#include "platform/threads/waiting.hpp"

namespace plait::detail {

/// A graph's run, as a stream's work. Its stream keeps the runtime going.
class CompiledState::QueuedRun final : public Work {
 public:
  explicit QueuedRun(std::unique_ptr<GraphRun> own) : run(std::move(own)) {}

  Progress step() override { return run->step(); }
  TimePoint prepare_to_sleep(TimePoint now) override { return run->prepare_to_sleep(now); }
  [[nodiscard]] std::string_view name() const override { return "a graph's run"; }
  void abandon(const Error& cause) noexcept override { run->abandon(cause); }
  void finish(const SharedError& /*error*/) noexcept override { is_queued = false; }

  std::unique_ptr<GraphRun> run;
  Ports::Findings findings;
  std::atomic<bool> is_queued = false;
};

CompiledState::CompiledState(const Runtime& runtime, const Graph& given,
                             const CompileOptions& options, const Splits& tuned,
                             std::filesystem::path profile_folder)
    : runtime_(runtime),
      graph_(run_passes(*Access::core(runtime), given, options, tuned)),
      prepared_(prepare(*Access::core(runtime), graph_, options)),
      ports_(*graph_),
      profile_folder_(std::move(profile_folder)),
      run_(prepared_.executable->make_run(options.team)) {
  if (Tracer* tracer = Access::core(runtime)->tracer())
    tracer->record({share_label({.track = "graphs", .name = "compiled"}), tracer->now()});
  if (!options.tuning) return;
  const auto shaped = with_shapes(Access::state(given));
  timer_.emplace(*shaped, prepared_.ready_times);
  summarize_gradients(*shaped, options.tuning_folder);
}

Event CompiledState::enqueue(Stream& stream, std::span<const ConstBuffer> inputs,
                             std::span<const Buffer> outputs, std::span<const SizeValue> sizes) {
  if (timer_) ir::refuse("tuning mode times its runs, so they cannot go on a stream");
  WorkStream& queue = Access::state(stream).stream_for(Access::core(runtime_).get());
  std::unique_lock lock(queued_mutex_);
  // They mostly end in the order in which they were taken, so the next is free if any is.
  if (!queued_runs_.empty()) next_queued_ = (next_queued_ + 1) % queued_runs_.size();
  if (queued_runs_.empty() || queued_runs_[next_queued_]->is_queued) {
    queued_runs_.insert(queued_runs_.begin() + static_cast<std::ptrdiff_t>(next_queued_),
                        std::make_shared<QueuedRun>(prepared_.executable->make_run({})));
  }
  const std::shared_ptr<QueuedRun> work = queued_runs_[next_queued_];
  ports_.check(inputs, outputs, sizes, work->findings);
  work->run->submit(work->findings.sizes, inputs, outputs, true);
  work->is_queued = true;
  lock.unlock();
  return Access::event(queue.run(work));
}

void CompiledState::launch(CudaStream stream, std::span<const ConstBuffer> inputs,
                           std::span<const Buffer> outputs, std::span<const SizeValue> sizes) {
  if (timer_) {
    runtime_.synchronize(stream);
    return run(inputs, outputs, sizes);
  }
  Access::core(runtime_);  // It refuses a forked child.
  const std::scoped_lock lock(mutex_);
  ports_.check(inputs, outputs, sizes, findings_);
  run_->submit(findings_.sizes, inputs, outputs, false);
  run_->launch_on(stream, prepared_.is_crowded ? 0 : spins_with_own_core);
}

void CompiledState::run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                        std::span<const SizeValue> sizes, Timeline* timeline) {
  Access::core(runtime_);  // It refuses a forked child.
  const std::scoped_lock lock(mutex_);
  ports_.check(inputs, outputs, sizes, findings_);
  const auto run_once = [&] {
    run_->submit(findings_.sizes, inputs, outputs, false);
    run_->finish_here(prepared_.is_crowded ? 0 : spins_with_own_core);
  };
  if (timeline == nullptr) {
    run_once();
  } else {
    *timeline = run_->measure(run_once);
  }
  if (timer_) timer_->note_run();
  if (!timer_ || profile_folder_.empty()) return;
  for (const ir::GradientList& list : timer_->measured())
    write_profile(profile_folder_, list.gradients);
}

}  // namespace plait::detail
