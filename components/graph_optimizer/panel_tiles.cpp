// A point makes one tile of the result from whole rows and whole panels, and then takes it through
// the epilogue. Each point rounds its rows anew, so the tiles are as wide as the cores allow.

#include "components/graph_optimizer/panel_tiles.hpp"

#include <numeric>

#include "components/graph_optimizer/matmul_tiles.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/panels.hpp"

namespace plait {

using namespace ir;

namespace {

/// Each band of rows reads the weights again, and a tile's sums should stay in the cache.
constexpr std::int64_t most_panel_rows = 264;
constexpr std::int64_t most_tile_panels = 32;
/// Fewer bytes of weights are not worth handing to another core.
constexpr std::int64_t least_shared_steps = 256;

/// Rows, and panels.
std::pair<Size, std::int64_t> panel_tile(const Sizes& result, std::int64_t panels,
                                         std::int64_t steps, std::int64_t cores) {
  const Size& rows = result.end()[-2];
  const Size matrices = volume_of(std::span(result).first(result.size() - 2));
  const auto sharers_beside = [&](std::int64_t others) {
    return others >= 4 * cores ? 1 : cores / std::gcd(cores, std::max<std::int64_t>(others, 1));
  };
  const std::int64_t bands = range_of(matrices * count_steps(rows, most_panel_rows)).least;
  const std::int64_t needed = divide_up(panels, most_tile_panels);
  const std::int64_t worthwhile = bands > 1 ? panels / 4 : panels * steps / least_shared_steps;
  const std::int64_t strips =
      std::max(needed, std::min(round_up(needed, sharers_beside(bands)), worthwhile));
  // Kernels take up to 4 panels at a time.
  const std::int64_t even = divide_up(panels, strips);
  const std::int64_t width =
      divide_up(panels, round_up(even, 4)) == strips && strips > cores ? round_up(even, 4) : even;
  const std::int64_t others = divide_up(panels, width) * range_of(matrices).least;
  const Size height = even_step(rows, most_panel_rows, 6, sharers_beside(others));
  return {Size::min(height, Size::max(rows, 1)), std::min(width, panels)};
}

/// A CPU does such an epilogue in the product's registers, if it follows for the whole tile.
bool is_short(const Chain& epilogue) {
  const auto is_simple = [](const Operation& map) {
    return map.kind == Kind::map &&
           (map.function == Elementwise::add || map.function == Elementwise::relu);
  };
  return !epilogue.operations.empty() && epilogue.operations.size() <= 3 &&
         std::ranges::all_of(epilogue.operations, is_simple);
}

}  // namespace

void expand_panel_product(Builder& build, const Surroundings& surroundings,
                          std::span<const Operation> group, const Operation& product,
                          const Sizes& vector_tile, int cores) {
  Graph& graph = build.graph();
  const TensorId result = product.output();
  const Form form = build.form(result);
  const Sizes weight = graph.tensors[product.inputs[1]].shape;
  const auto [rows, panels] = panel_tile(form.shape, weight[0].value(), weight[1].value(), cores);
  const Size columns = Size::min(panels * panel_width, form.shape.back());
  Chain epilogue(graph, surroundings, group);
  const bool sums_at_home = surroundings.is_direct(graph, result) &&
                            has_unit_stride(graph, result) &&
                            std::erase(epilogue.results, result) > 0;
  TileGrid grid{form.shape, Sizes(form.shape.size(), 1)};
  grid.tile.end()[-2] = rows;
  grid.tile.back() = columns;
  for_each_tile(build, grid, [&](const Box& box) {
    const auto panels_of = [&](TensorId packed) {
      const Size first = box.offset.back() / panel_width;
      Box part{{first, 0, 0}, graph.tensors[packed].shape, graph.tensors[packed].shape};
      part.valid[0] = part.valid[0] - first;
      part.shape[0] = count_steps(columns, panel_width);
      const TensorId window = graph.add_window(packed, part);
      return has_dense_panels(graph, packed) ? window : build.load(window);
    };
    Box left = box;
    left.offset.back() = 0;
    left.shape.back() = left.valid.back() = graph.tensors[product.inputs[0]].shape.back();
    const TensorId sums = sums_at_home ? graph.add_window(result, box) : build.tile(form.part(box));
    Operation part{.kind = Kind::call,
                   .inputs = {graph.add_window(product.inputs[0], left)},
                   .outputs = {sums},
                   .label = product.label,
                   .line = product.line,
                   .call = std::make_shared<Invocation>(product.call->callee,
                                                        Attributes{{"columns", columns}})};
    for (const TensorId packed : std::span(product.inputs).subspan(1))
      part.inputs.push_back(panels_of(packed));
    build.append(std::move(part));
    if (is_short(epilogue)) return epilogue.emit(build, box, {{result, sums}});
    if (!epilogue.operations.empty())
      return finish_in_bands(build, surroundings, epilogue, result, sums, box,
                             volume_of(vector_tile).value());
    if (!sums_at_home) store_tile(build, sums, result, box.offset);
  });
}

}  // namespace plait
