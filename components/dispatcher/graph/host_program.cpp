#include "components/dispatcher/graph/host_program.hpp"

#include <map>

#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

bool has_element(const Size& size) {
  bool found = false;
  ir::for_each_leaf(
      size, [&](const ir::Atom& atom) { found = found || atom.kind == ir::Atom::Kind::element; });
  return found;
}

bool has_size_from_data(const ir::Graph& graph, const ir::Operation& operation) {
  if (!operation.collective) return operation.opens() && has_element(operation.sizes[0]);
  const auto is_cut_by_data = [&](ir::TensorId tensor) {
    return std::ranges::any_of(graph.tensors[tensor].valid, has_element);
  };
  return std::ranges::any_of(operation.outputs, is_cut_by_data) ||
         std::ranges::any_of(operation.inputs, is_cut_by_data);
}

/// Numbers the memories as it meets them.
class UseFinder {
 public:
  UseFinder(const ir::Graph& graph, const std::vector<ir::Usage>& usage)
      : graph_(graph), usage_(usage) {}

  std::vector<HostProgram::Use> uses_of(std::span<const ir::Operation> stage) {
    std::map<ir::StorageId, bool> writes;
    for (const ir::Operation& operation : stage) {
      for (const ir::TensorId input : operation.inputs) writes.try_emplace(graph_.root_of(input));
      for (const ir::TensorId output : operation.outputs) writes[graph_.root_of(output)] = true;
    }
    std::vector<HostProgram::Use> uses;
    for (const auto& [id, is_written] : writes) {
      const ir::Storage& storage = graph_.storages[id];
      if (storage.space != ir::Space::ddr || usage_[id].writes == 0) continue;
      uses.push_back({id,
                      storage.slot >= 0 ? number(Of::slot, storage.slot) : number(Of::storage, id),
                      is_written});
    }
    if (const auto& node = stage[0].collective)
      uses.push_back({HostProgram::no_storage, number(Of::stream, node->stream), true});
    return uses;
  }

  [[nodiscard]] std::uint32_t count() const { return numbers_.size(); }

 private:
  enum class Of : std::uint8_t { storage, slot, stream };

  std::uint32_t number(Of kind, std::int64_t which) {
    return numbers_.try_emplace({kind, which}, count()).first->second;
  }

  const ir::Graph& graph_;
  const std::vector<ir::Usage>& usage_;
  std::map<std::pair<Of, std::int64_t>, std::uint32_t> numbers_;
};

}  // namespace

HostProgram::HostProgram(const ir::Graph& graph,
                         std::span<const std::span<const ir::Operation>> stages,
                         ir::Formulas& given)
    : formulas(given) {
  if (std::ranges::none_of(graph.operations, ir::is_on_host)) return;
  const std::vector<ir::Usage> usage = usage_of(graph);
  auto of_trips = storages_of_trips(graph, usage);
  UseFinder finder(graph, usage);
  std::vector<std::uint32_t> open;
  std::uint32_t first_in_scope = 0;
  for (std::uint32_t at = 0; at < stages.size(); ++at) {
    const ir::Operation& operation = stages[at][0];
    Step& step = steps.emplace_back(Step{.operation = &operation,
                                         .has_tasks = operation.is_collective(),
                                         .uses = finder.uses_of(stages[at])});
    if (is_on_host(operation)) {
      for (const Size& size : operation.sizes) step.sizes.push_back(given.add(size));
      if (operation.variables() > 0) step.variable = given.declare(operation.variable);
    }
    step.depends_on_data = (!open.empty() && steps[open.back()].depends_on_data) ||
                           (!operation.in_kernel && has_size_from_data(graph, operation));
    if (operation.kind == ir::Kind::end) {
      Step& scope = steps[step.partner = open.back()];
      open.pop_back();
      scope.partner = at;
      step.has_tasks = scope.has_tasks;
      if (scope.has_tasks)
        step.alternating = std::move(of_trips[scope.operation - graph.operations.data()]);
    }
    if (step.has_tasks && !open.empty()) steps[open.back()].has_tasks = true;
    if (step.is_flow() && operation.opens()) open.push_back(at);
    while (open.empty() && first_in_scope <= at) steps[first_in_scope++].last_chance = at;
  }
  memories = finder.count();
}

std::uint32_t HostProgram::follow(std::uint32_t at, std::int64_t* registers) const {
  const bool ends = steps[at].operation->kind == ir::Kind::end;
  const std::uint32_t first = ends ? steps[at].partner : at;
  const Step& scope = steps[first];
  const bool is_loop = scope.operation->kind == ir::Kind::loop;
  if (ends && !is_loop) return at + 1;
  const std::int64_t trip = ends ? registers[scope.variable.place] + 1 : 0;
  if (trip >= ir::Formulas::checked(registers[scope.sizes[0]])) return scope.partner + 1;
  if (is_loop) set(scope, trip, registers);
  return first + 1;
}

void HostProgram::set(const Step& step, std::int64_t value, std::int64_t* registers) const {
  registers[step.variable.place] = value;
  formulas.compute(step.variable.level, registers);
}

}  // namespace plait
