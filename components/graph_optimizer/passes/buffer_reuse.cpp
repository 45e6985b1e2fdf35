// Lets storages whose lives do not meet share memory, in the workspace and in each of a core's
// buffers.

#include <map>

#include "components/graph_optimizer/pass_list.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

using namespace ir;

/// One space's slots.
class Slots {
 public:
  /// The smallest free one that is large enough, or else the largest, which then grows.
  std::int32_t take(std::int64_t bytes) {
    if (free_.empty()) {
      sizes_.push_back(bytes);
      return static_cast<std::int32_t>(sizes_.size()) - 1;
    }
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

void run(Graph& graph, const PassContext& /*context*/) {
  const std::vector<Usage> usage = usage_of(graph);
  std::vector<std::vector<StorageId>> born(graph.operations.size());
  std::vector<std::vector<StorageId>> dying(graph.operations.size());
  for (StorageId id = 0; id < graph.storages.size(); ++id) {
    if (graph.storages[id].role != Role::internal || usage[id].last_use < 0) continue;
    born[usage[id].first_use()].push_back(id);
    dying[usage[id].last_use].push_back(id);
  }
  std::map<Space, Slots> slots;
  for (std::size_t time = 0; time < graph.operations.size(); ++time) {
    for (const StorageId id : born[time])
      graph.storages[id].slot = slots[graph.storages[id].space].take(bytes_of(graph.storages[id]));
    for (const StorageId id : dying[time])
      slots[graph.storages[id].space].give_back(graph.storages[id].slot);
  }
}

}  // namespace

const Pass passes::buffer_reuse{.name = "buffer_reuse", .run = run};

}  // namespace plait
