#include "components/graph_optimizer/contiguity.hpp"

namespace plait {

std::optional<Sizes> common_shift(const ir::Graph& graph,
                                  std::span<const ir::Operation* const> assembles) {
  std::optional<Sizes> common;
  std::vector<ir::Box> parts;
  Size covered;
  for (const ir::Operation* assemble : assembles) {
    const ir::Box& part = parts.emplace_back(box_read(graph, *assemble, 0));
    Sizes shift = assemble->offset.value_or(Sizes(part.shape.size()));
    for (std::size_t axis = 0; axis < shift.size(); ++axis)
      shift[axis] = shift[axis] - part.offset[axis];
    if (common && *common != shift) return std::nullopt;
    common = shift;
    covered = covered + ir::volume_of(part.shape);
  }
  const Sizes& whole = graph.storage_of(assembles[0]->inputs[0]).shape;
  const bool is_exact = covered == ir::volume_of(whole) &&
                        (covered != 0 || parts[0].shape == whole) && are_apart(std::move(parts));
  return is_exact ? common : std::nullopt;
}

}  // namespace plait
