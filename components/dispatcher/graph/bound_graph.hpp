#pragma once

#include <memory>
#include <vector>

#include "components/dispatcher/graph/graph_trace.hpp"
#include "components/dispatcher/graph/host_program.hpp"
#include "components/dispatcher/graph/memory_map.hpp"
#include "components/dispatcher/graph/stage_order.hpp"
#include "components/dispatcher/graph/task.hpp"
#include "interfaces/device/device.hpp"
#include "interfaces/graph/executable.hpp"
#include "platform/devices/memory_pool.hpp"

namespace plait {

/// Where and how a graph runs.
struct GraphSetting {
  Device& device;
  DeviceId device_id;
  /// All graphs on the device share it.
  std::shared_ptr<MemoryPool> workspaces;
  Scheduler& scheduler;
  Tracer* tracer = nullptr;
  /// The driver's is one of them.
  int threads = 1;
  bool deterministic = false;
  bool allows_tf32 = false;
};

/// A graph as one list of launches and tasks: all that its runs share. Nothing in it changes.
class BoundGraph final : public GraphExecutable, public std::enable_shared_from_this<BoundGraph> {
 public:
  using Register = ir::Formulas::Register;

  struct KernelStage {
    std::shared_ptr<const KernelProgram> program;
    /// Its part of `arguments`.
    std::size_t first_argument = 0;
    std::size_t argument_count = 0;
    /// Those of the scopes around it that it uses.
    std::vector<Register> variables = {};
  };

  /// A task's input or output, or an element. A bucket starts where its first member does.
  struct Operand {
    ir::TensorId tensor = 0;
    ir::StorageId storage = 0;
    Register first = 0;
    Register count = 0;
    Register rows = 0;
    /// Negative if it reaches outside its storage.
    Register room = 0;
    DataType type = DataType::uint8;
  };

  struct TaskStage {
    std::shared_ptr<const GraphTask> task;
    std::uint32_t stage = 0;
    Operand input = {};
    Operand output = {};
    bool is_in_place = false;
    /// As in `OtherOperands`.
    std::vector<Operand> others = {};
  };

  /// Refuses a graph that cannot run. `given_tasks` are for `ir::tasks_of(graph)`.
  BoundGraph(std::shared_ptr<const ir::Graph> given, GraphSetting where,
             std::vector<std::shared_ptr<const GraphTask>> given_tasks = {});
  ~BoundGraph() override { setting.workspaces->trim(); }

  void await_kernels() const override;
  [[nodiscard]] std::unique_ptr<GraphRun> make_run(Team team) const override;
  /// Once the task is loaded: how many kernels can run beside it on its buffers.
  [[nodiscard]] std::size_t count_bands(std::size_t task) const;
  [[nodiscard]] BandPlaces place_bands(std::size_t task) const;

  std::shared_ptr<const ir::Graph> graph;
  GraphSetting setting;
  StageOrder order;
  std::shared_ptr<const std::vector<std::string>> size_names;
  ir::Formulas formulas;
  HostProgram program;
  MemoryMap memory;
  /// The inputs, and then the outputs.
  std::vector<ir::StorageId> ports;
  std::vector<std::pair<ir::StorageId, std::shared_ptr<const void>>> constants;
  std::vector<KernelStage> kernels;
  std::vector<TaskStage> tasks;
  std::vector<Operand> elements;
  /// For each stage, its place among the kernels, the tasks or the elements.
  std::vector<std::uint32_t> index_of_stage;
  std::vector<ir::StorageId> arguments;
  std::vector<std::uint32_t> first_stages;
  std::unique_ptr<GraphTrace> trace;

 private:
  Operand operand_for(ir::TensorId tensor, const Size& count, bool is_checked);
  void add_kernel(std::span<const ir::Operation> stage);
  void add_task(std::uint32_t stage, std::shared_ptr<const GraphTask> task);
};

}  // namespace plait
