#include "apps/library/graph/groups.hpp"

#include <fmt/format.h>

#include "apps/library/communicator_state.hpp"
#include "apps/library/graph/graph_state.hpp"
#include "interfaces/graph/collectives.hpp"
#include "platform/formats/gradient_profile.hpp"

namespace plait {
namespace {

/// Null if the options have none.
Communicator* find_group(const CompileOptions& options, const std::string& name) {
  for (const auto& [given, communicator] : options.groups) {
    if (ir::canonical_group(given) == name) return communicator;
  }
  return nullptr;
}

}  // namespace

Communicator& group_named(const CompileOptions& options, const std::string& name) {
  Communicator* communicator = find_group(options, name);
  if (communicator == nullptr) {
    ir::refuse(fmt::format(
        "the graph has collectives on the group \"{}\", but no communicator is given for it",
        name));
  }
  return *communicator;
}

std::map<std::string, detail::CommunicatorState*> groups_of(const ir::Graph& graph,
                                                            const CompileOptions& options,
                                                            const RuntimeCore& core) {
  std::map<std::string, detail::CommunicatorState*> groups;
  for (const auto nodes : tasks_of(graph)) {
    const ir::CollectiveNode& node = *nodes[0].collective;
    if (node.kind == ir::CollectiveNode::Kind::trace || groups.contains(node.group)) continue;
    auto& state = detail::Access::state(group_named(options, node.group));
    if (detail::Access::core(state.runtime()).get() != &core)
      ir::refuse(fmt::format("the group \"{}\" belongs to another runtime", node.group));
    for (const auto& [name, other] : groups) {
      if (other != &state) continue;
      ir::refuse(fmt::format(R"(the groups "{}" and "{}" are one communicator; use one name)", name,
                             node.group));
    }
    groups[node.group] = &state;
  }
  return groups;
}

std::map<std::string, GroupFacts> group_facts(const ir::Graph& graph,
                                              const CompileOptions& options) {
  std::map<std::string, GroupFacts> facts;
  for (const ir::Operation& operation : graph.operations) {
    const ir::CollectiveNode* node = operation.collective.get();
    if (node == nullptr || options.tuning) continue;
    if (Communicator* communicator = find_group(options, node->group)) {
      const auto& state = detail::Access::state(*communicator);
      facts[node->group] = {state.size(), state.uses_network()};
    }
  }
  return facts;
}

Splits tuned_splits(const Graph& graph, const CompileOptions& options) {
  Splits splits;
  if (options.tuning || options.tuning_folder.empty() || !options.split_percentages.empty() ||
      !options.split_indices.empty())
    return splits;
  for (const ir::GradientList& list : gradients_of(*with_shapes(detail::Access::state(graph)))) {
    Communicator* communicator = find_group(options, list.group);
    const std::optional<Split> split =
        communicator != nullptr ? tuned_split(*communicator, list.gradients, options.tuning_folder)
                                : stored_split(options.tuning_folder, list.gradients);
    if (split) splits[list.group] = *split;
  }
  return splits;
}

}  // namespace plait
