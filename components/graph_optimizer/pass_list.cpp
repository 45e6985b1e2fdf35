#include "components/graph_optimizer/pass_list.hpp"

#include <fmt/format.h>

#include "bus/registry.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/host/current_error.hpp"
#include "interfaces/host/text.hpp"

namespace plait {
namespace {

/// `in_place` comes twice: for views of whole tensors, and then for those of tiles.
constexpr std::array default_list{
    // Prepare.
    &passes::shape_inference,
    &passes::spreading,
    // The original graph.
    &passes::dead_code,
    &passes::common_subexpressions,
    &passes::gradient_traces,
    &passes::stand_ins,
    &passes::all_reduce_fusion,
    &passes::broadcast_fusion,
    &passes::collective_fusion,
    // The fused graph.
    &passes::collective_pipelining,
    &passes::collective_order,
    &passes::weight_packing,
    &passes::lowering,
    &passes::whole_matmuls,
    &passes::fusion,
    &passes::in_place,
    &passes::expansion,
    &passes::memory_spaces,
    &passes::atomic_lowering,
    &passes::discontinuous_inputs,
    &passes::cube_attributes,
    // The whole graph.
    &passes::partition,
    &passes::in_place,
    &passes::stream_assignment,
    &passes::buffer_reuse,
};

template <class Action>
auto in_name_of(const Pass& pass, Action action) {
  try {
    return action();
  } catch (...) {
    const Error error = current_error();
    throw Error(error.kind(), fmt::format("the pass {}: {}", pass.name, error.what()));
  }
}

}  // namespace

std::vector<std::string> default_pass_names() {
  std::vector<std::string> names;
  names.reserve(default_list.size());
  for (const Pass* pass : default_list) names.emplace_back(pass->name);
  return names;
}

std::vector<std::string> default_pass_names(const Registry& registry) {
  std::vector<std::string> names = default_pass_names();
  const auto is_added = [&](const std::string& name) {
    return registry.passes().label(name).is_added;
  };
  for (const Label& label : registry.passes().labels()) {
    const auto leader =
        std::ranges::find(names, lower_case(registry.passes()[label.name]->after), lower_case);
    if (leader != names.end())
      names.insert(std::find_if_not(leader + 1, names.end(), is_added), label.name);
  }
  return names;
}

void add_builtin_passes(Registry& registry) {
  for (const Pass* pass : default_list) {
    if (!registry.passes().has(pass->name)) registry.add(*pass);
  }
}

std::vector<TilingQuestion> begin_pass(const Pass& pass, const ir::Graph& graph) {
  return in_name_of(pass, [&] {
    if (pass.name != passes::shape_inference.name &&
        std::ranges::any_of(graph.storages, &ir::Storage::unknown))
      ir::refuse("some shapes are not known; run shape_inference first");
    if (pass.pre_check != nullptr) pass.pre_check(graph);
    return pass.questions != nullptr ? pass.questions(graph) : std::vector<TilingQuestion>();
  });
}

ir::Graph finish_pass(const Pass& pass, ir::Graph graph, const PassContext& context) {
  // Slots hold only for one list of operations.
  for (ir::Storage& storage : graph.storages) storage.slot = -1;
  in_name_of(pass, [&] {
    pass.run(graph, context);
    mark_kernels(graph);
    if (pass.post_check != nullptr) pass.post_check(graph);
  });
  return graph;
}

}  // namespace plait
