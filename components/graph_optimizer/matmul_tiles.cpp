#include "components/graph_optimizer/matmul_tiles.hpp"

#include "components/graph_optimizer/stage.hpp"

namespace plait {

using namespace ir;

namespace {

/// The sums for one tile of the result, over the steps of K in [first, last).
TensorId multiply(Graph& graph, const Operation& matmul, const Box& box, std::int64_t k,
                  std::int64_t first, std::int64_t last) {
  std::array forms{graph.form_of(matmul.inputs[0]), graph.form_of(matmul.inputs[1])};
  // Where each operand has K, and its other axis of the two.
  const std::array depth_axes{forms[0].shape.size() - (matmul.transposed[0] ? 2 : 1),
                              forms[1].shape.size() - (matmul.transposed[1] ? 1 : 2)};
  const std::int64_t depth = forms[0].shape[depth_axes[0]];
  const Extent valid_depth = forms[0].extent(depth_axes[0]).is_always(depth)
                                 ? forms[1].extent(depth_axes[1])
                                 : forms[0].extent(depth_axes[0]);
  Form sums = graph.form_of(matmul.output()).part(box);
  sums.type = accumulator_for(forms[0].type);
  const auto nz = [&](TensorId tensor, int bit) { return graph.storage_of(tensor).nz ? bit : 0; };
  Operation step{.kind = Kind::multiply,
                 .inputs = matmul.inputs,
                 .outputs = {graph.add_tensor(sums, Space::tile)},
                 .transposed = matmul.transposed,
                 .nz_mask = static_cast<std::uint8_t>(
                     nz(matmul.inputs[0], 1) | nz(matmul.inputs[1], 2) | nz(matmul.output(), 4))};
  for (std::int64_t start = first * k; start < last * k;
       start += k, step.kind = Kind::multiply_add) {
    for (std::size_t side = 0; side < 2; ++side) {
      Form& form = forms[side];
      form.spell_out().valid[depth_axes[side]] = valid_depth;
      const bool swaps = matmul.transposed[side];
      Box part =
          part_for({swapped_if(swaps, box.offset), swapped_if(swaps, box.shape)}, form.shape);
      part.offset[depth_axes[side]] = start;
      part.shape[depth_axes[side]] = std::min(k, depth - start);
      step.inputs[side] = load_tile(graph, matmul.inputs[side], part.offset, form.part(part));
    }
    graph.operations.push_back(step);
  }
  return step.output();
}

/// The epilogue takes the sums in bands of rows that are no larger than its own tiles.
void finish_tile(Graph& graph, const Chain& epilogue, TensorId result, TensorId sums,
                 const Box& box, std::int64_t band_elements) {
  if (epilogue.operations.empty()) return store_tile(graph, sums, result, box.offset);
  Shape band = box.shape;
  band.back() = std::min(band.back(), band_elements);
  band.end()[-2] = band_elements / band.back();
  for_each_tile(box.shape, band, [&](const Box& part) {
    const Box in_result{plus(part.offset, box.offset), part.shape};
    epilogue.emit(
        graph, in_result,
        {{result, load_tile(graph, sums, part.offset, graph.form_of(result).part(in_result))}});
  });
}

}  // namespace

void expand_matmul(Graph& graph, const std::vector<Usage>& usage, std::span<const Operation> group,
                   const Operation& matmul, const Tiling& cube, const Shape& vector_tile) {
  const TensorId result = matmul.output();
  const Shape shape = graph.tensors[result].shape;
  const Shape tile = padded({cube.tile[1], cube.tile[3]}, shape.size());
  const std::int64_t k = cube.tile[2];
  const std::int64_t steps = std::max<std::int64_t>(divide_up(cube.shape[2], k), 1);
  if (cube.splits == 0) {
    const Chain epilogue(graph, usage, group);
    const std::int64_t band = volume_of(vector_tile);
    const auto operations =
        (5.0 * static_cast<double>(steps)) +
        static_cast<double>(3 * epilogue.operations.size() * divide_up(volume_of(tile), band));
    return add_stage(graph, shape, tile, operations, [&](const Box& box) {
      finish_tile(graph, epilogue, result, multiply(graph, matmul, box, k, 0, steps), box, band);
    });
  }

  Form sums = graph.form_of(result);
  sums.type = accumulator_for(graph.type_of(matmul.inputs[0]));
  Operation sum{.kind = Kind::reduce_acc,
                .outputs = {sums.type == graph.type_of(result) ? result : graph.add_tensor(sums)}};
  for (std::int64_t split = 0; split < cube.splits; ++split) {
    const TensorId partial = sum.inputs.emplace_back(graph.add_tensor(sums));
    add_stage(graph, shape, tile, 5.0 * static_cast<double>(divide_up(steps, cube.splits)),
              [&](const Box& box) {
                store_tile(graph,
                           multiply(graph, matmul, box, k, steps * split / cube.splits,
                                    steps * (split + 1) / cube.splits),
                           partial, box.offset);
              });
  }
  graph.operations.push_back(sum);
  std::vector<Operation> rest;
  if (sum.output() != result) rest.push_back({.inputs = sum.outputs, .outputs = {result}});
  std::ranges::copy_if(group, std::back_inserter(rest),
                       [](const Operation& operation) { return operation.kind != Kind::matmul; });
  if (!rest.empty()) expand_chain(graph, Chain(graph, usage, rest), vector_tile);
}

}  // namespace plait
