#include "components/dispatcher/graph/graph_trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "interfaces/graph/collectives.hpp"

namespace plait {
namespace {

/// What the block computes, as in `matmul, add, relu`; one that only moves data is a `copy`.
std::string block_name(std::span<const ir::Operation> block) {
  std::vector<std::string_view> names;
  for (const ir::Operation& operation : block) {
    if (operation.views() || operation.assembles() || operation.kind == ir::Kind::to_l0) continue;
    const std::string_view name = operation.multiplies() ? "matmul" : name_of(operation);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? "copy" : fmt::to_string(fmt::join(names, ", "));
}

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
  [[nodiscard]] bool keeps_own_input() const override { return task_->keeps_own_input(); }

 private:
  Tracer& tracer_;
  SharedLabel label_;
  std::shared_ptr<const GraphTask> task_;
};

}  // namespace

GraphTrace::GraphTrace(Tracer& tracer, const BlockOrder& order, std::size_t seats)
    : tracer_(tracer), name_(tracer.next_name("graph")) {
  run_.label = share_label(
      {.kind = TraceLabel::Kind::graph, .track = name_, .name = "run", .number_names = {"batch"}});
  std::map<std::string, std::uint32_t> rows;
  for (const auto block : order.blocks) {
    const auto [row, is_new] = rows.try_emplace(block_name(block), rows.size());
    row_of_block_.push_back(row->second);
    if (!is_new) continue;
    auto& labels = labels_.emplace_back();
    for (std::size_t seat = 0; seat < seats; ++seat) {
      labels.push_back(share_label({.kind = TraceLabel::Kind::tile,
                                    .track = fmt::format("{}: tiles of thread {}", name_, seat),
                                    .name = row->first,
                                    .number_names = {"block"}}));
    }
  }
}

void GraphTrace::wrap(const BlockOrder& order,
                      std::vector<std::shared_ptr<const GraphTask>>& tasks) const {
  auto task = tasks.begin();
  for (std::uint32_t block = 0; block < order.blocks.size() && task != tasks.end(); ++block) {
    if (!order.is_task(block)) continue;
    const auto nodes = order.blocks[block];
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

void GraphTrace::begin_run(std::int64_t batch) {
  run_.begin = tracer_.now();
  run_.numbers = {batch};
}

void GraphTrace::end_run() {
  run_.end = tracer_.now();
  tracer_.record(run_);
}

void GraphTrace::record_block(std::uint32_t block, std::size_t seat, TimePoint begin) const {
  tracer_.record({labels_[row_of_block_[block]][seat], begin, tracer_.now(), {block}});
}

}  // namespace plait
