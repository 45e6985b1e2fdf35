#include "apps/library/graph/tuning_mode.hpp"

#include <fmt/format.h>

#include <map>

#include "interfaces/graph/usage.hpp"
#include "platform/formats/gradient_profile.hpp"
#include "platform/formats/gradient_summary.hpp"

namespace plait {
namespace {

constexpr std::size_t runs_kept = 31;

}  // namespace

GradientTimer::GradientTimer(const ir::Graph& graph,
                             std::shared_ptr<const std::vector<TimePoint>> ready_times)
    : lists_(gradients_of(graph)),
      ready_times_(std::move(ready_times)),
      samples_(ready_times_->size()) {
  for (const ir::GradientList& list : lists_)
    operations_.insert(operations_.end(), list.operations.begin(), list.operations.end());
  std::ranges::sort(operations_);
  if (operations_.size() != ready_times_->size()) {
    ir::refuse(
        fmt::format("the graph has {} gradients, but {} traces; tuning mode needs a graph "
                    "as it was built, and the pass gradient_traces",
                    operations_.size(), ready_times_->size()));
  }
}

void GradientTimer::note_run() {
  for (const ir::GradientList& list : lists_) {
    std::optional<TimePoint> before;
    for (const std::size_t operation : list.operations) {
      const auto index = std::ranges::lower_bound(operations_, operation) - operations_.begin();
      const TimePoint ready = (*ready_times_)[index];
      auto& samples = samples_[index];
      if (samples.size() == runs_kept) samples.erase(samples.begin());
      samples.push_back(ready - before.value_or(ready));
      before = ready;
    }
  }
}

std::vector<ir::GradientList> GradientTimer::measured() const {
  std::vector<ir::GradientList> lists = lists_;
  for (ir::GradientList& list : lists) {
    for (std::size_t i = 0; i < list.operations.size(); ++i) {
      auto samples =
          samples_[std::ranges::lower_bound(operations_, list.operations[i]) - operations_.begin()];
      // Of two, the shorter one, since a first run also pays for its pages.
      const auto median = samples.begin() + ((std::ssize(samples) - 1) / 2);
      std::ranges::nth_element(samples, median);
      list.gradients[i].time = *median;
    }
  }
  return lists;
}

void summarize_gradients(const ir::Graph& graph, const std::filesystem::path& folder) {
  const std::vector<ir::Usage> usage = usage_of(graph);
  const auto name_of_gradient = [&](ir::TensorId tensor) {
    if (!graph.storage_of(tensor).name.empty()) return graph.storage_of(tensor).name;
    const int writer = usage[graph.root_of(tensor)].last_write;
    return fmt::format("{}_{}", writer < 0 ? "constant" : name_of(graph.operations[writer]),
                       tensor);
  };
  std::map<std::size_t, SummaryRow> in_order;
  for (const ir::GradientList& list : gradients_of(graph)) {
    const std::string hash = model_hash(list.gradients);
    for (std::size_t i = 0; i < list.operations.size(); ++i) {
      const ir::Operation& all_reduce = graph.operations[list.operations[i]];
      in_order[list.operations[i]] = {.bytes = list.gradients[i].bytes,
                                      .type = list.gradients[i].type,
                                      .graph_id = hash,
                                      .group = list.group,
                                      .gradient_node = name_of_gradient(all_reduce.inputs[0]),
                                      .trace_node = trace_name(all_reduce),
                                      .all_reduce_node = node_name(all_reduce)};
    }
  }
  std::vector<SummaryRow> rows;
  rows.reserve(in_order.size());
  for (auto& [operation, row] : in_order) rows.push_back(std::move(row));
  write_summary(folder, rows);
}

}  // namespace plait
