#include "components/dispatcher/graph/bands.hpp"

#include <algorithm>

#include "components/dispatcher/program.hpp"
#include "interfaces/graph/collectives.hpp"

namespace plait {
namespace {

/// A shorter block takes a round or two, which leaves nothing to overlap.
constexpr std::int64_t least_banded_block_bytes = std::int64_t{256} << 10U;

/// Two offsets, in bytes.
struct Extent {
  std::int64_t first = INT64_MAX;
  std::int64_t end = 0;
};

/// Where in its root any window of the storage lies.
Extent extent_of(const ir::Storage& storage) {
  const auto is_fixed = [](const Size& size) { return size.is_constant() && size.value() >= 0; };
  const std::optional<ir::Alias>& alias = storage.alias;
  if (!alias || alias->is_window || !is_fixed(alias->offset) || !ir::is_constant(storage.shape) ||
      !std::ranges::all_of(alias->strides, is_fixed))
    return {0, INT64_MAX};
  Size last = alias->offset;
  for (std::size_t axis = 0; axis < storage.shape.size(); ++axis)
    last = last + (storage.shape[axis] - 1) * alias->strides[axis];
  const auto element = static_cast<std::int64_t>(size_of(storage.type));
  return {alias->offset.value() * element, (last.value() + 1) * element};
}

/// The slices of a task's input or of its result. There are none if it can have no bands.
class TaskSlices {
 public:
  static TaskSlices of_input(const ir::Graph& graph, const ir::Operation& task,
                             std::uint32_t parts) {
    const Shape rows = rows_of_input_blocks(graph, task);
    return {graph, rows.empty() ? 0 : task.inputs[0], &ir::Operation::outputs, rows, parts};
  }
  static TaskSlices of_output(const ir::Graph& graph, const ir::Operation& task,
                              std::uint32_t parts) {
    return {graph, task.output(), &ir::Operation::inputs, rows_of_output_blocks(graph, task),
            parts};
  }

  /// What a kernel touches, from the start of any slice.
  [[nodiscard]] Extent used_by(std::span<const ir::Operation> kernel) const {
    Extent used;
    for (const Extent extent : extents_of(kernel)) {
      for (const Extent slice : slices_) {
        const std::int64_t first = std::max(extent.first, slice.first) - slice.first;
        const std::int64_t end = std::min(extent.end, slice.end) - slice.first;
        if (first < end) used = {std::min(used.first, first), std::max(used.end, end)};
      }
    }
    return used;
  }

  /// Whether it is a kernel that touches something, and only through aliases.
  [[nodiscard]] bool has_band(std::span<const ir::Operation> stage) const {
    return longest_ >= least_banded_block_bytes && stage[0].kind == ir::Kind::kernel &&
           std::ranges::count(extents_of(stage), INT64_MAX, &Extent::end) == 0 &&
           used_by(stage).end > 0;
  }

  [[nodiscard]] std::int64_t longest() const { return longest_; }

 private:
  using Operands = std::vector<ir::TensorId> ir::Operation::*;

  TaskSlices(const ir::Graph& graph, ir::TensorId buffer, Operands operands, const Shape& blocks,
             std::uint32_t parts)
      : graph_(graph), root_(graph.root_of(buffer)), operands_(operands) {
    for (std::int64_t start = 0; const std::int64_t rows : blocks) {
      Sizes shape = graph.tensors[buffer].shape;
      shape[0] = rows;
      const std::size_t bytes = ir::volume_of(shape).value() * size_of(graph.type_of(buffer));
      const auto part = static_cast<std::int64_t>(std::min(bytes_of_part(bytes, parts), bytes));
      const std::int64_t end = start + static_cast<std::int64_t>(bytes);
      for (; start < end; start = slices_.back().end)
        slices_.push_back({start, std::min(start + part, end)});
      longest_ = std::max(longest_, part);
    }
  }

  [[nodiscard]] std::vector<Extent> extents_of(std::span<const ir::Operation> kernel) const {
    std::vector<Extent> extents;
    for (const ir::Operation& operation : kernel) {
      for (const ir::TensorId tensor : operation.*operands_) {
        if (graph_.root_of(tensor) == root_)
          extents.push_back(extent_of(graph_.storage_of(tensor)));
      }
    }
    return extents;
  }

  const ir::Graph& graph_;
  ir::StorageId root_;
  Operands operands_;
  std::vector<Extent> slices_;
  std::int64_t longest_ = 0;
};

}  // namespace

bool are_writing_bands(const ir::Graph& graph, const ir::Operation& task, Stages stages,
                       std::span<const std::uint32_t> writers) {
  const TaskSlices blocks = TaskSlices::of_input(graph, task, 1);
  const auto is_band = [&](std::uint32_t writer) { return blocks.has_band(stages[writer]); };
  const auto is_first = [&](std::uint32_t writer) {
    return blocks.used_by(stages[writer]).first == 0;
  };
  // The task waits for the first writers, and so for whatever had the memory before them.
  return std::ranges::all_of(writers, is_band) && std::ranges::any_of(writers, is_first);
}

bool is_reading_band(const ir::Graph& graph, const ir::Operation& task,
                     std::span<const ir::Operation> stage) {
  return TaskSlices::of_output(graph, task, 1).has_band(stage);
}

BandPlaces::BandPlaces(const ir::Graph& graph, const ir::Operation& task, Stages stages,
                       const BandStages& bands, std::uint32_t parts) {
  const TaskSlices input = TaskSlices::of_input(graph, task, parts);
  for (const std::uint32_t stage : bands.writers) {
    const std::int64_t first = input.used_by(stages[stage]).first;
    writers.push_back({stage, static_cast<std::size_t>(first)});
    overlapping += first > 0 ? 1 : 0;
  }
  const TaskSlices output = TaskSlices::of_output(graph, task, parts);
  for (const std::uint32_t stage : bands.readers) {
    const std::int64_t end = output.used_by(stages[stage]).end;
    readers.push_back({stage, static_cast<std::size_t>(end)});
    overlapping += end < output.longest() ? 1 : 0;
  }
  std::ranges::sort(writers, {}, &Band::bytes);
  std::ranges::sort(readers, {}, &Band::bytes);
}

}  // namespace plait
