#include "apps/library/graph/compiled_state.hpp"
#include "plait/tuning.hpp"

namespace plait {

void tune(const Runtime& runtime, const Graph& graph, CompileOptions options,
          std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
          std::span<const SizeValue> sizes) {
  constexpr int timed_runs = 5;
  options.split_percentages = {};
  options.split_indices = {};
  options.tuning = true;
  const std::vector<ir::GradientList> lists = [&] {
    detail::CompiledState alone(runtime, graph, options, {});
    for (int run = 0; run < timed_runs; ++run) alone.run(inputs, outputs, sizes);
    return alone.measured();
  }();
  options.tuning = false;
  Splits splits;
  for (const ir::GradientList& list : lists) {
    std::optional<detail::CompiledState> candidate;
    const auto use = [&](const Split& split) {
      splits[list.group] = split;
      candidate.emplace(runtime, graph, options, splits);
    };
    tune_split(group_named(options, list.group), list.gradients, options.tuning_folder, use,
               [&] { candidate.value().run(inputs, outputs, sizes); });
  }
}

}  // namespace plait
