// Lets storages whose lives do not meet share memory, in the workspace and in each of a core's
// buffers. A collective works in place if nothing needs its input afterwards.

#include <map>
#include <set>

#include "components/graph_optimizer/pass_list.hpp"
#include "components/graph_optimizer/tiles.hpp"
#include "interfaces/graph/collectives.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/scopes.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

/// One space's slots.
class Slots {
 public:
  std::int32_t add(std::int64_t bytes) {
    sizes_.push_back(bytes);
    return static_cast<std::int32_t>(sizes_.size()) - 1;
  }

  /// The smallest free one that is large enough, or else the largest, which then grows.
  std::int32_t take(std::int64_t bytes) {
    if (free_.empty()) return add(bytes);
    const auto fitting = free_.lower_bound(bytes);
    const std::int32_t slot =
        free_.extract(fitting == free_.end() ? std::prev(fitting) : fitting).mapped();
    sizes_[slot] = std::max(sizes_[slot], bytes);
    return slot;
  }

  void give_back(std::int32_t slot) { free_.emplace(sizes_[slot], slot); }

 private:
  std::vector<std::int64_t> sizes_;
  std::multimap<std::int64_t, std::int32_t> free_;
};

/// When a storage takes its slot and gives it up, and whose it takes over.
struct Life {
  static constexpr int endless = INT_MAX;

  int begin = 0;
  int end = -1;
  std::optional<StorageId> heir_of = {};
  bool is_in_bucket = false;
};

bool can_work_in_place(const Graph& graph, const std::vector<Usage>& usage,
                       const Operation& collective) {
  const auto is_all_of_its_own = [&](TensorId tensor) {
    return graph.storage_of(tensor).role == Role::internal && !graph.storage_of(tensor).alias &&
           graph.is_whole(tensor);
  };
  const auto time = static_cast<int>(&collective - graph.operations.data());
  return collective.collective->may_be_in_place() && is_all_of_its_own(collective.inputs[0]) &&
         is_all_of_its_own(collective.output()) &&
         usage[graph.root_of(collective.inputs[0])].dies == time &&
         usage[graph.root_of(collective.output())].born == time;
}

/// Nothing reorders the body of a host scope. A send there that took over memory from a receive, or
/// from its readers, would wait for that receive, and so might the peer's. So all keep their own.
void prolong_lives_beside_receives(const Graph& graph, const std::vector<Usage>& usage,
                                   std::vector<Life>& lives) {
  const Scopes scopes(graph);
  std::set<int> receiving;
  for (int time = 0; time < std::ssize(graph.operations); ++time) {
    const auto& node = graph.operations[time].collective;
    if (node && node->kind == CollectiveNode::Kind::receive) receiving.insert(scopes.top(time));
  }
  for (StorageId id = 0; id < usage.size(); ++id) {
    if (graph.storages[id].space != Space::ddr || usage[id].last_use < 0) continue;
    if (const int top = scopes.top(usage[id].dies); receiving.contains(top))
      lives[id].end = std::max(lives[id].end, scopes.end_of(top));
  }
}

std::vector<Life> lives_of(const Graph& graph, const std::vector<Usage>& usage) {
  std::vector<Life> lives(usage.size());
  for (StorageId id = 0; id < usage.size(); ++id) lives[id] = {usage[id].born, usage[id].dies};
  const auto tasks = tasks_of(graph);
  for (const auto task : tasks) {
    for (const Operation& member : task.size() > 1 ? task : task.first(0)) {
      for (const TensorId tensor : {member.inputs[0], member.output()})
        lives[graph.root_of(tensor)] = {
            .begin = usage[graph.root_of(tensor)].born, .end = Life::endless, .is_in_bucket = true};
    }
  }
  for (const auto task : tasks) {
    // A slot belongs to one bucket, or to none.
    const bool in_place = std::ranges::all_of(task, [&](const Operation& member) {
      return can_work_in_place(graph, usage, member) &&
             lives[graph.root_of(member.inputs[0])].is_in_bucket == (task.size() > 1) &&
             lives[graph.root_of(member.output())].is_in_bucket == (task.size() > 1);
    });
    for (const Operation& member : task) {
      // Whatever took a slot from a collective would wait for it. So that is left to what comes
      // after the first reader of its result, which waits anyway. A send has none.
      Life& result = lives[graph.root_of(member.output())];
      const int awaited = usage[graph.root_of(member.output())].first_read;
      result.end = std::max(result.end, awaited);
      // An all-to-all begins while its bands still run, so its result must not take their memory.
      if (!rows_of_input_blocks(graph, member).empty()) {
        const Usage& sent = usage[graph.root_of(member.inputs[0])];
        if (sent.writes > 1 && sent.has_alias) result.begin = std::min(result.begin, sent.born);
      }
      for (const TensorId tensor : member.inputs) {
        Life& input = lives[graph.root_of(tensor)];
        input.end = in_place ? Life::endless : std::max(input.end, awaited);
        if (in_place) result.heir_of = graph.root_of(tensor);
      }
    }
  }
  prolong_lives_beside_receives(graph, usage, lives);
  return lives;
}

/// A slot is as large as its storages are in each run, so this only guides the choice.
std::int64_t typical_bytes(const Storage& storage) {
  return volume_of(typical(storage.shape)) * static_cast<std::int64_t>(size_of(storage.type));
}

void reuse_buffers(Graph& graph, const PassContext& /*context*/) {
  const std::vector<Usage> usage = usage_of(graph);
  const std::vector<Life> lives = lives_of(graph, usage);
  std::vector<std::vector<StorageId>> born(graph.operations.size());
  std::vector<std::vector<StorageId>> dying(graph.operations.size());
  for (StorageId id = 0; id < graph.storages.size(); ++id) {
    if (graph.storages[id].role != Role::internal || usage[id].last_use < 0) continue;
    born[lives[id].begin].push_back(id);
    if (lives[id].end != Life::endless) dying[lives[id].end].push_back(id);
  }
  std::map<Space, Slots> slots;
  for (std::size_t time = 0; time < graph.operations.size(); ++time) {
    // An empty input has no writer, and so is born together with its heir.
    std::ranges::sort(born[time], {},
                      [&](StorageId id) { return std::pair(lives[id].heir_of.has_value(), id); });
    for (const StorageId id : born[time]) {
      Storage& storage = graph.storages[id];
      Slots& own = slots[storage.space];
      storage.slot = lives[id].heir_of        ? graph.storages[*lives[id].heir_of].slot
                     : lives[id].is_in_bucket ? own.add(typical_bytes(storage))
                                              : own.take(typical_bytes(storage));
    }
    for (const StorageId id : dying[time])
      slots[graph.storages[id].space].give_back(graph.storages[id].slot);
  }
}

}  // namespace

const Pass passes::buffer_reuse{.name = "buffer_reuse", .run = reuse_buffers};

}  // namespace plait
