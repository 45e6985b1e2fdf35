#include "components/dispatcher/graph/bound_graph.hpp"

#include "components/dispatcher/graph/driven_run.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/check.hpp"
#include "interfaces/graph/kernel.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/graph/scopes.hpp"

namespace plait {
namespace {

std::shared_ptr<const ir::Graph> checked_to_run(std::shared_ptr<const ir::Graph> graph,
                                                const Device& device) {
  for (const ir::Storage& storage : graph->storages) {
    ir::require(!storage.unknown,
                "some shapes are not known; the graph needs the pass shape_inference");
    ir::require(device.supports(storage.type), "the device has no {}", name_of(storage.type));
  }
  ir::check_complete(*graph);
  return graph;
}

}  // namespace

BoundGraph::BoundGraph(std::shared_ptr<const ir::Graph> given, GraphSetting where,
                       std::vector<std::shared_ptr<const GraphTask>> given_tasks)
    : graph(checked_to_run(std::move(given), where.device)),
      setting(std::move(where)),
      order(*graph, setting.deterministic),
      size_names(std::make_shared<const std::vector<std::string>>(graph->size_names())),
      formulas(*size_names),
      program(*graph, order.stages, formulas),
      memory(*graph, program, formulas, setting.device.is_host() ? 64 : 256),
      ports(graph->ports(ir::Role::input)) {
  std::ranges::copy(graph->ports(ir::Role::output), std::back_inserter(ports));
  for (const ir::StorageId id : graph->ports(ir::Role::constant))
    constants.emplace_back(id, setting.device.pack(graph->storages[id].data));
  if (setting.tracer != nullptr) {
    trace = std::make_unique<GraphTrace>(*setting.tracer, *graph, setting.threads);
    trace->wrap(order, given_tasks);
  }
  for (std::uint32_t stage = 0; stage < order.stages.size(); ++stage) {
    if (order.predecessor_counts[stage] == 0) first_stages.push_back(stage);
    const ir::Operation& first = order.stages[stage][0];
    if (is_on_host(first)) {
      index_of_stage.push_back(elements.size());
      if (first.kind == ir::Kind::element)
        elements.push_back(operand_for(first.inputs[0], 1, true));
    } else if (order.is_task(stage)) {
      index_of_stage.push_back(tasks.size());
      ir::require(tasks.size() < given_tasks.size(), "a collective of the graph has no task");
      add_task(stage, std::move(given_tasks[tasks.size()]));
    } else {
      index_of_stage.push_back(kernels.size());
      add_kernel(order.stages[stage]);
    }
  }
}

void BoundGraph::add_kernel(std::span<const ir::Operation> stage) {
  ir::Kernel kernel(graph, stage, size_names);
  kernel.is_ordered = setting.deterministic && std::ranges::any_of(stage, &ir::Operation::atomic);
  kernel.allows_tf32 = setting.allows_tf32;
  kernels.push_back({setting.device.compile(kernel), arguments.size(), kernel.arguments.size()});
  std::ranges::copy(kernel.arguments, std::back_inserter(arguments));
  for (const std::uint32_t variable : kernel.outer_variables)
    kernels.back().variables.push_back(formulas.place_of(variable));
}

BoundGraph::Operand BoundGraph::operand_for(ir::TensorId tensor, const Size& count,
                                            bool is_checked) {
  const ir::Alias layout = layout_of(*graph, tensor);
  const ir::Form form = graph->form_of(tensor);
  Operand operand{.tensor = tensor,
                  .storage = layout.root,
                  .first = formulas.add(layout.offset),
                  .count = formulas.add(count),
                  .rows = formulas.add(form.shape.empty() ? 1 : form.count(0)),
                  .room = formulas.constant(0),
                  .type = form.type};
  if (!is_checked) return operand;
  const auto keep_within = [&](const Size& whole, const Size& start, const Size& extent) {
    const Register after = formulas.add(whole - start - extent);
    operand.room = formulas.min(operand.room, formulas.min(formulas.add(start), after));
  };
  keep_within(ir::volume_of(buffer_shape(graph->storages[layout.root])), layout.offset, count);
  for (std::size_t axis = 0; axis < form.shape.size(); ++axis)
    keep_within(graph->storage_of(tensor).shape[axis], graph->tensors[tensor].offset[axis],
                form.count(axis));
  return operand;
}

void BoundGraph::add_task(std::uint32_t stage, std::shared_ptr<const GraphTask> task) {
  const std::span members = order.stages[stage];
  // The graph's conditions cover the others.
  const bool is_checked = members[0].on_pieces || !program.steps.empty();
  const auto operand_of = [&](std::vector<ir::TensorId> ir::Operation::*side) {
    const ir::TensorId first =
        (members[0].*side).empty() ? members[0].output() : (members[0].*side)[0];
    Size count;
    for (const ir::Operation& member : members) {
      if (!(member.*side).empty()) count = count + count_of(graph->form_of((member.*side)[0]));
    }
    return operand_for(first, count, is_checked && members.size() == 1);
  };
  const Operand input = operand_of(&ir::Operation::inputs);
  const Operand output = operand_of(&ir::Operation::outputs);
  const std::int32_t slot = graph->storages[input.storage].slot;
  tasks.push_back({std::move(task), stage, input, output,
                   slot >= 0 && slot == graph->storages[output.storage].slot});
  for (const auto* side : {&members[0].inputs, &members[0].outputs}) {
    for (std::size_t i = 1; i < side->size(); ++i) {
      const ir::TensorId other = (*side)[i];
      tasks.back().others.push_back(
          operand_for(other, count_of(graph->form_of(other)), is_checked));
    }
  }
}

std::size_t BoundGraph::count_bands(std::size_t task) const {
  const bool is_paced = program.steps.empty() && tasks[task].task->paced_parts() != 0;
  return is_paced ? place_bands(task).overlapping : 0;
}

BandPlaces BoundGraph::place_bands(std::size_t task) const {
  const auto found = order.bands.find(tasks[task].stage);
  if (found == order.bands.end()) return {};
  return {*graph, order.stages[found->first][0], order.stages, found->second,
          std::max(tasks[task].task->paced_parts(), 1U)};
}

void BoundGraph::await_kernels() const {
  for (const KernelStage& kernel : kernels) kernel.program->await();
}

std::unique_ptr<GraphRun> BoundGraph::make_run(Team team) const {
  return (program.steps.empty() ? make_staged_run : make_program_run)(shared_from_this(),
                                                                      std::move(team));
}

}  // namespace plait
