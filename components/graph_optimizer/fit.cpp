#include "components/graph_optimizer/fit.hpp"

#include <fmt/format.h>

#include <cctype>

#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {

void check_fit(const ir::Graph& graph, const ChipProfile& profile) {
  const std::vector<ir::Usage> usage = usage_of(graph);
  for (const ir::Space space :
       {ir::Space::l0a, ir::Space::l0b, ir::Space::l0c, ir::Space::l1, ir::Space::ub}) {
    std::vector<std::int64_t> change(graph.operations.size() + 1);
    for (ir::StorageId id = 0; id < graph.storages.size(); ++id) {
      if (graph.storages[id].space != space || usage[id].last_use < 0) continue;
      const std::int64_t bytes = ir::range_of(bytes_of(graph.storages[id])).most;
      // A CPU or a GPU makes room in each run.
      if ((profile.is_host() || profile.is_gpu()) && !ir::is_constant(graph.storages[id].shape))
        continue;
      if (bytes > 8 * ir::most_elements) {
        ir::refuse(fmt::format("a tile of {} has no bound, but the buffers of {} have",
                               ir::describe(graph.storages[id].shape), profile.name));
      }
      change[usage[id].born] += bytes;
      change[usage[id].dies + 1] -= bytes;
    }
    std::int64_t live = 0;
    for (std::size_t time = 0; time < graph.operations.size(); ++time) {
      live += change[time];
      const ir::Operation& operation = graph.operations[time];
      if (live <= profile.bytes_in(space) || operation.outputs.empty() ||
          graph.space_of(operation.output()) != space)
        continue;
      std::string buffer(name_of(space));
      for (char& letter : buffer) letter = static_cast<char>(std::toupper(letter));
      ir::refuse(
          fmt::format("{}a tile does not fit: at a {} of {}, {} needs {} bytes, but has {} on {}; "
                      "choose smaller tiles",
                      operation.line.empty() ? "" : operation.line + ": ",
                      operation.multiplies() ? "multiply" : name_of(operation),
                      ir::describe(box_written(graph, operation).shape), buffer, live,
                      profile.bytes_in(space), profile.name));
    }
  }
}

}  // namespace plait
