#include "components/dispatcher/graph/graph_trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "interfaces/graph/collectives.hpp"

namespace plait {
namespace {

/// Its label; or what it computes, as in `matmul, add, relu`. One that only moves data is a `copy`.
std::string kernel_name(std::span<const ir::Operation> stage) {
  if (!stage[0].label.empty()) return stage[0].label;
  std::vector<std::string_view> names;
  for (const ir::Operation& operation : stage) {
    if (operation.views() || operation.assembles() || operation.is_control() ||
        operation.kind == ir::Kind::to_l0)
      continue;
    const std::string_view name = operation.multiplies() ? "matmul" : name_of(operation);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? "copy" : fmt::to_string(fmt::join(names, ", "));
}

class TracedKernel final : public LaunchWatcher {
 public:
  TracedKernel(Tracer& tracer, const std::string& graph, const std::string& name, std::size_t seats)
      : tracer_(tracer) {
    for (std::size_t seat = 0; seat < seats; ++seat) {
      labels_.push_back(share_label({.kind = TraceLabel::Kind::tile,
                                     .track = fmt::format("{}: tiles of thread {}", graph, seat),
                                     .name = name,
                                     .number_names = {"point"}}));
    }
  }

  void note_points(std::size_t seat, std::int64_t first, TimePoint begin) noexcept override {
    tracer_.record({labels_[seat % labels_.size()], begin, tracer_.now(), {first}});
  }

 private:
  Tracer& tracer_;
  std::vector<SharedLabel> labels_;
};

class TracedTaskRun final : public TaskRun {
 public:
  TracedTaskRun(Tracer& tracer, SharedLabel label, std::unique_ptr<TaskRun> run)
      : tracer_(tracer), label_(std::move(label)), run_(std::move(run)) {}

  void submit(std::size_t input_count, std::size_t output_count, bool in_place, DeviceId device,
              bool on_stream) override {
    run_->submit(input_count, output_count, in_place, device, on_stream);
  }
  void start(ConstBuffer input, Buffer output) override {
    begin_ = tracer_.now();
    run_->start(input, output);
  }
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

 private:
  Tracer& tracer_;
  SharedLabel label_;
  std::shared_ptr<const GraphTask> task_;
};

}  // namespace

GraphTrace::GraphTrace(Tracer& tracer, const StageOrder& order, std::size_t seats)
    : tracer_(tracer),
      name_(tracer.next_name("graph")),
      run_label_(share_label({.kind = TraceLabel::Kind::graph, .track = name_, .name = "run"})) {
  std::map<std::string, std::shared_ptr<LaunchWatcher>> by_name;
  for (const auto stage : order.stages) {
    const std::string name = kernel_name(stage);
    std::shared_ptr<LaunchWatcher>& watcher = by_name[name];
    if (!watcher) watcher = std::make_shared<TracedKernel>(tracer, name_, name, seats);
    watchers_.push_back(watcher);
  }
}

void GraphTrace::wrap(const StageOrder& order,
                      std::vector<std::shared_ptr<const GraphTask>>& tasks) const {
  auto task = tasks.begin();
  for (std::uint32_t stage = 0; stage < order.stages.size() && task != tasks.end(); ++stage) {
    if (!order.is_task(stage)) continue;
    const auto nodes = order.stages[stage];
    const ir::CollectiveNode& first = *nodes[0].collective;
    std::string name = node_name(nodes[0]);
    if (nodes.size() > 1) name += fmt::format(" and {} more", nodes.size() - 1);
    const SharedLabel label = share_label(
        {.kind = TraceLabel::Kind::graph,
         .track = fmt::format("{}: stream {}", name_, std::max(first.stream, 0)),
         .name = name,
         .texts = {{"collective", std::string(first.kind_name())}, {"group", first.group}}});
    *task = std::make_shared<TracedTask>(tracer_, label, *task);
    ++task;
  }
}

}  // namespace plait
