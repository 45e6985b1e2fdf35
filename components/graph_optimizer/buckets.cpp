#include "components/graph_optimizer/buckets.hpp"

#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

struct Bucket {
  std::vector<std::size_t> members;
  std::uint64_t bytes = 0;
  bool is_open = true;
  /// Whether others of its set are in another bucket.
  bool is_parted = false;
};

/// With `is_hopeful`, a node that fuses by id closes no bucket but its own, as if its call were
/// sure to come after the others.
std::vector<Bucket> choose_members(const Graph& graph, const std::vector<std::optional<int>>& sets,
                                   std::uint64_t most_bytes, bool is_hopeful) {
  using Key = std::tuple<int, CollectiveNode::Kind, std::string, DataType, Op, int, int,
                         CollectiveNode::Fusion>;
  std::vector<Bucket> buckets;
  std::map<Key, std::size_t> latest;
  std::size_t first_open = 0;
  // For each operation, the open buckets whose results it needs.
  std::vector<std::set<std::size_t>> needs(graph.operations.size());
  const std::vector<std::vector<int>> before = predecessors_of(graph);
  for (std::size_t time = 0; time < graph.operations.size(); ++time) {
    for (const int earlier : before[time]) {
      std::ranges::copy_if(needs[earlier], std::inserter(needs[time], needs[time].end()),
                           [&](std::size_t bucket) { return buckets[bucket].is_open; });
    }
    const Operation& operation = graph.operations[time];
    if (!operation.collective) continue;
    const CollectiveNode& node = *operation.collective;
    if (!is_hopeful || !sets[time] || node.fusion != CollectiveNode::Fusion::by_id) {
      for (const std::size_t bucket : needs[time]) buckets[bucket].is_open = false;
    }
    if (node.is_transfer() || operation.on_pieces) first_open = buckets.size();
    if (!sets[time]) continue;
    const Size size = bytes_of(graph, operation.output());
    const std::uint64_t bytes = size.is_constant() ? size.value() : 0;
    const Key key{*sets[time],    node.kind,  node.group, graph.type_of(operation.output()),
                  node.reduction, node.ranks, node.rank,  node.fusion};
    const auto [entry, is_new] = latest.try_emplace(key);
    std::size_t& index = entry->second;
    if (!is_new && needs[time].contains(index)) buckets[index].is_open = false;
    if (is_new || index < first_open || !buckets[index].is_open ||
        buckets[index].bytes + bytes > most_bytes) {
      buckets.emplace_back().is_parted = !is_new;
      if (!is_new) buckets[index].is_parted = true;
      index = buckets.size() - 1;
    }
    buckets[index].members.push_back(time);
    buckets[index].bytes += bytes;
    needs[time].insert(index);
  }
  return buckets;
}

/// Whether each call comes after those whose results it needs.
bool are_in_order(const Graph& graph, const std::vector<Bucket>& buckets) {
  std::vector<std::size_t> runs_at(graph.operations.size());
  std::iota(runs_at.begin(), runs_at.end(), 0);
  for (const Bucket& bucket : buckets) {
    for (const std::size_t member : bucket.members) runs_at[member] = bucket.members.back();
  }
  // For each operation, the place after the last call that its results wait for.
  std::vector<std::size_t> ready_at(graph.operations.size());
  const std::vector<std::vector<int>> before = predecessors_of(graph);
  const Scopes scopes(graph);
  for (int time = 0; time < std::ssize(graph.operations); ++time) {
    std::size_t& ready = ready_at[scopes.top(time)];
    for (const int earlier : before[time]) ready = std::max(ready, ready_at[earlier]);
    if (!graph.operations[time].collective) continue;
    if (ready > runs_at[time]) return false;
    ready = runs_at[time] + 1;
  }
  return true;
}

/// A bucket is made of its members' own storages, so producers write straight into it. Only what
/// cannot lie there is copied: ports, windows, and what is in a bucket already.
void give_own_storages(Graph& graph, const std::vector<bool>& is_new_member) {
  const std::vector<Usage> usage = usage_of(graph);
  std::set<StorageId> taken;
  std::set<TensorId> values;
  for (std::size_t time = 0; time < graph.operations.size(); ++time) {
    const Operation& operation = graph.operations[time];
    if (is_new_member[time] && is_value(graph, usage, operation.output()))
      values.insert(operation.output());
    if (!operation.collective || operation.collective->bucket < 0 || is_new_member[time]) continue;
    for (const TensorId input : operation.inputs) taken.insert(graph.root_of(input));
    taken.insert(graph.root_of(operation.output()));
  }
  const auto take = [&](TensorId tensor) {
    const Storage& storage = graph.storage_of(tensor);
    return storage.role == Role::internal && !storage.alias && graph.is_whole(tensor) &&
           taken.insert(graph.root_of(tensor)).second;
  };
  for (std::size_t time = 0; Operation & operation : std::exchange(graph.operations, {})) {
    if (!is_new_member[time++]) {
      graph.operations.push_back(std::move(operation));
      continue;
    }
    TensorId& input = operation.inputs[0];
    if (usage[graph.root_of(input)].last_write >= static_cast<int>(time) || !take(input))
      input = emit(graph, {.inputs = {input}}, graph.form_of(input));
    const TensorId result = operation.output();
    if (values.contains(result) && take(result)) {
      graph.operations.push_back(std::move(operation));
    } else {
      const TensorId own = emit(graph, std::move(operation));
      graph.operations.push_back({.inputs = {own}, .outputs = {result}});
    }
  }
}

std::string why_alone(const Bucket& bucket) {
  return bucket.is_parted
             ? "the others of its fusion_id lie beyond a send, a receive, a kernel's collective, a "
               "collective that needs one of their results, or broadcast_fusion_bytes"
             : "no other node has its fusion_id, kind, group, type, reduction, root and named "
               "sizes";
}

}  // namespace

std::vector<bool> mark_buckets(Graph& graph, const std::vector<std::optional<int>>& sets,
                               std::uint64_t most_bytes) {
  std::vector<bool> is_member(graph.operations.size());
  if (std::ranges::none_of(sets, &std::optional<int>::has_value)) return is_member;
  int number = unused_bucket(graph);
  std::vector<Bucket> buckets = choose_members(graph, sets, most_bytes, true);
  if (!are_in_order(graph, buckets)) buckets = choose_members(graph, sets, most_bytes, false);
  for (const Bucket& bucket : buckets) {
    const bool is_shared = bucket.members.size() > 1;
    for (const std::size_t member : bucket.members) {
      CollectiveNode& node = edit_node(graph.operations[member]);
      node.name = node_name(graph.operations[member]);
      if (!is_shared && node.fusion == CollectiveNode::Fusion::by_id)
        node.unfused_because = why_alone(bucket);
      node.fusion = CollectiveNode::Fusion::never;
      node.bucket = is_shared ? number : -1;
      is_member[member] = is_shared;
    }
    number += is_shared ? 1 : 0;
  }
  return is_member;
}

void form_buckets(Graph& graph, const std::vector<std::optional<int>>& sets,
                  std::uint64_t most_bytes) {
  const std::vector<bool> is_member = mark_buckets(graph, sets, most_bytes);
  if (std::ranges::count(is_member, true) > 0) give_own_storages(graph, is_member);
}

int unused_bucket(const Graph& graph) {
  int unused = 0;
  for (const Operation& operation : graph.operations) {
    if (operation.collective) unused = std::max(unused, operation.collective->bucket + 1);
  }
  return unused;
}

void note_ranks(Operation& collective, const FusionSettings& settings) {
  const CollectiveNode& node = *collective.collective;
  const auto group = settings.groups.find(node.group);
  if (node.kind == CollectiveNode::Kind::all_to_all && node.ranks == 0 &&
      group != settings.groups.end())
    edit_node(collective).ranks = group->second.size;
}

}  // namespace plait
