#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/executable.hpp"

namespace plait {

/// A trace node. It notes when it ran.
class TraceTask final : public GraphTask {
 public:
  explicit TraceTask(const Clock& clock) : clock_(clock) {}

  void start(ConstBuffer /*input*/, Buffer /*output*/) override { time_ = clock_.now(); }
  Progress step() override { return Progress::done; }
  TimePoint prepare_to_sleep(TimePoint now) override { return now; }
  void abandon(const Error& /*cause*/) noexcept override {}

  [[nodiscard]] TimePoint time() const { return time_; }

 private:
  const Clock& clock_;
  TimePoint time_;
};

/// Turns the traces of a graph's runs into each group's gradient times.
class GradientTimer {
 public:
  /// `graph` is the user's, and `traces` are those of its compiled form.
  GradientTimer(const ir::Graph& graph, std::vector<std::shared_ptr<TraceTask>> traces);

  void note_run();
  /// The medians of the latest runs.
  [[nodiscard]] std::vector<ir::GradientList> measured() const;

 private:
  std::vector<ir::GradientList> lists_;
  /// The operations of all gradients, in order, and for each its trace and its samples.
  std::vector<std::size_t> operations_;
  std::vector<std::shared_ptr<TraceTask>> traces_;
  std::vector<std::vector<std::chrono::nanoseconds>> samples_;
};

/// Writes `gradient_summary.csv`.
void summarize_gradients(const ir::Graph& graph, const std::filesystem::path& folder);

}  // namespace plait
