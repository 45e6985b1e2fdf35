#include "components/dispatcher/graph/graph_trace.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace plait {
namespace {

class TracedTaskRun final : public TaskRun {
 public:
  TracedTaskRun(Tracer& tracer, SharedLabel label, std::unique_ptr<TaskRun> run)
      : tracer_(tracer), label_(std::move(label)), run_(std::move(run)) {}

  void submit(std::size_t input_count, std::size_t output_count, bool in_place, DeviceId device,
              bool on_stream) override {
    run_->submit(input_count, output_count, in_place, device, on_stream);
  }
  void set_other_operands(const OtherOperands& others) override {
    run_->set_other_operands(others);
  }
  void start(ConstBuffer input, Buffer output) override {
    begin_ = tracer_.now();
    run_->start(input, output);
  }
  void follow(Pace& pace) override { run_->follow(pace); }
  Progress step() override {
    const Progress progress = run_->step();
    if (progress == Progress::done) end();
    return progress;
  }
  TimePoint prepare_to_sleep(TimePoint now) override { return run_->prepare_to_sleep(now); }
  void abandon(const Error& cause) noexcept override {
    run_->abandon(cause);
    end();
  }

 private:
  void end() {
    if (begin_ != never) tracer_.record({label_, std::exchange(begin_, never), tracer_.now()});
  }

  Tracer& tracer_;
  SharedLabel label_;
  std::unique_ptr<TaskRun> run_;
  TimePoint begin_ = never;
};

class TracedTask final : public GraphTask {
 public:
  TracedTask(Tracer& tracer, SharedLabel label, std::shared_ptr<const GraphTask> task)
      : tracer_(tracer), label_(std::move(label)), task_(std::move(task)) {}

  [[nodiscard]] std::unique_ptr<TaskRun> make_run() const override {
    return std::make_unique<TracedTaskRun>(tracer_, label_, task_->make_run());
  }
  void check_usable() const override { task_->check_usable(); }
  void check_rows(std::int64_t rows) const override { task_->check_rows(rows); }
  [[nodiscard]] bool keeps_own_input() const override { return task_->keeps_own_input(); }
  [[nodiscard]] std::uint32_t paced_parts() const override { return task_->paced_parts(); }

 private:
  Tracer& tracer_;
  SharedLabel label_;
  std::shared_ptr<const GraphTask> task_;
};

}  // namespace

GraphTrace::GraphTrace(Tracer& tracer, const ir::Graph& graph, std::size_t seats)
    : tracer_(tracer),
      graph_(graph),
      name_(tracer.next_name("graph")),
      labels_(graph),
      run_label_(share_label({.kind = TraceLabel::Kind::graph, .track = name_, .name = "run"})),
      tile_labels_(seats) {
  for (std::size_t seat = 0; seat < seats; ++seat) {
    const std::string track = fmt::format("{}: tiles of thread {}", name_, seat);
    for (const std::string& name : labels_.names) {
      tile_labels_[seat].push_back(share_label({.kind = TraceLabel::Kind::tile,
                                                .track = track,
                                                .name = name,
                                                .number_names = {"point"}}));
    }
  }
}

void GraphTrace::note(const Work& work) noexcept {
  tracer_.record({tile_labels_[work.seat % tile_labels_.size()][work.label],
                  work.begin,
                  work.end,
                  {work.point}});
}

void GraphTrace::wrap(const StageOrder& order,
                      std::vector<std::shared_ptr<const GraphTask>>& tasks) const {
  auto task = tasks.begin();
  for (std::uint32_t stage = 0; stage < order.stages.size() && task != tasks.end(); ++stage) {
    if (!order.is_task(stage)) continue;
    const auto nodes = order.stages[stage];
    const ir::CollectiveNode& first = *nodes[0].collective;
    const SharedLabel label = share_label(
        {.kind = TraceLabel::Kind::graph,
         .track = fmt::format("{}: stream {}", name_, std::max(first.stream, 0)),
         .name = labels_.names[labels_.of_operation[nodes.data() - graph_.operations.data()]],
         .texts = {{"collective", std::string(first.kind_name())}, {"group", first.group}}});
    *task = std::make_shared<TracedTask>(tracer_, label, *task);
    ++task;
  }
}

}  // namespace plait
