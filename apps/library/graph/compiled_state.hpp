#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "apps/library/graph/compiling.hpp"
#include "apps/library/graph/tuning_mode.hpp"
#include "interfaces/graph/ports.hpp"

namespace plait::detail {

/// What is behind a `CompiledGraph`: the graph after its passes, bound to kernels and
/// communicators.
class CompiledState {
 public:
  /// In tuning mode, each run writes the profiles into `profile_folder`, unless that is empty.
  CompiledState(const Runtime& runtime, const Graph& given, const CompileOptions& options,
                const Splits& tuned, std::filesystem::path profile_folder = {});

  /// With a `timeline`, it measures.
  void run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
           std::span<const SizeValue> sizes, Timeline* timeline = nullptr);
  void launch(CudaStream stream, std::span<const ConstBuffer> inputs,
              std::span<const Buffer> outputs, std::span<const SizeValue> sizes);
  Event enqueue(Stream& stream, std::span<const ConstBuffer> inputs,
                std::span<const Buffer> outputs, std::span<const SizeValue> sizes);

  [[nodiscard]] const std::shared_ptr<ir::Graph>& graph() const { return graph_; }
  [[nodiscard]] std::vector<TaskInfo> tasks() const { return prepared_.tasks; }
  /// Only in tuning mode.
  [[nodiscard]] std::vector<ir::GradientList> measured() const { return timer_.value().measured(); }

 private:
  class QueuedRun;

  Runtime runtime_;
  std::shared_ptr<ir::Graph> graph_;
  PreparedGraph prepared_;
  Ports ports_;
  std::optional<GradientTimer> timer_;
  std::filesystem::path profile_folder_;
  /// For blocking runs, which take turns.
  std::mutex mutex_;
  Ports::Findings findings_;
  std::unique_ptr<GraphRun> run_;
  /// As many as were ever queued at once.
  std::mutex queued_mutex_;
  std::vector<std::shared_ptr<QueuedRun>> queued_runs_;
  std::size_t next_queued_ = 0;
};

}  // namespace plait::detail
