#include "interfaces/graph/work_labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/scopes.hpp"

namespace plait::ir {
namespace {

std::string automatic_label(std::span<const Operation> operations,
                            std::span<const std::string_view> given) {
  std::vector<std::string_view> names;
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Operation& operation = operations[i];
    if (!given[i].empty() || operation.views() || operation.assembles() || operation.is_control() ||
        operation.kind == Kind::to_l0)
      continue;
    const std::string_view name = operation.multiplies() ? "matmul" : name_of(operation);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? "copy" : fmt::to_string(fmt::join(names, ", "));
}

std::string label_of_task(std::span<const Operation> nodes) {
  const std::string name = node_name(nodes[0]);
  const std::size_t count = std::max(nodes.size(), nodes[0].collective->members.size());
  return count > 1 ? fmt::format("{} and {} more", name, count - 1) : name;
}

}  // namespace

WorkLabels::WorkLabels(const Graph& graph) {
  const std::span all(graph.operations);
  const Scopes scopes(graph);
  std::vector<std::string_view> given(all.size());
  for (int time = 0; time < std::ssize(all); ++time) {
    const int around = scopes.around(time);
    given[time] = all[time].label;
    if (given[time].empty() && around != Scopes::none) given[time] = given[around];
  }
  std::map<std::string, std::uint32_t, std::less<>> places;
  const auto add = [&](std::string_view name) {
    auto place = places.find(name);
    if (place == places.end()) {
      place = places.emplace(name, names.size()).first;
      names.emplace_back(name);
    }
    of_operation.push_back(place->second);
  };
  for (std::size_t first = 0, end = 1; first < all.size(); first = end++) {
    if (all[first].is_collective()) {
      while (end < all.size() && share_bucket(all[end - 1], all[end])) ++end;
      const std::string name = label_of_task(all.subspan(first, end - first));
      while (of_operation.size() < end) add(name);
      continue;
    }
    if (all[first].kind == Kind::kernel) end = scopes.end_of(static_cast<int>(first)) + 1;
    const std::string rest = automatic_label(all.subspan(first, end - first),
                                             std::span(given).subspan(first, end - first));
    for (std::size_t time = first; time < end; ++time)
      add(given[time].empty() ? rest : given[time]);
  }
}

}  // namespace plait::ir
