// A point of the grid makes one tile of the result, in a loop along K, and then takes it through
// the epilogue.

#include "components/graph_optimizer/matmul_tiles.hpp"

#include <numeric>

#include "interfaces/graph/layout.hpp"

namespace plait {

using namespace ir;

namespace {

/// Up to here, reading the right operand is most of the work.
constexpr std::int64_t most_few_rows = 64;
constexpr std::int64_t typical_few_rows = 16;
constexpr std::int64_t typical_side = 2048;
constexpr std::int64_t typical_batch = 8;
/// A tile is not cut smaller for the sake of another core.
constexpr std::int64_t least_shared_side = 32;

/// As they are multiplied.
Sizes operand_shape(const Graph& graph, const Operation& matmul, std::size_t side) {
  return swapped_if(matmul.transposed[side], graph.tensors[matmul.inputs[side]].shape);
}

class MatmulTiles {
 public:
  MatmulTiles(Builder& build, const Surroundings& surroundings, const Operation& matmul)
      : build_(build),
        graph_(build.graph()),
        surroundings_(surroundings),
        matmul_(matmul),
        result_(build.form(matmul.output())),
        depth_(operand_shape(graph_, matmul, 0).back()),
        grid_{result_.shape, {}} {
    for (std::size_t axis = 0; axis < result_.shape.size(); ++axis)
      grid_.extents[axis] = result_.count(axis);
  }

  /// On a CPU, the tiles along an axis with a name are sized in each run.
  void cut(const Tiling& cube, const ChipProfile& profile, const Size& is_chosen = 1) {
    const Sizes& shape = result_.shape;
    std::array<Size, 2> sides{cube.tile[1], cube.tile[3]};
    k_ = cube.tile[2];
    if (profile.is_host() && matmul_.wishes.cube.empty()) {
      const Size& m = shape.end()[-2];
      const Size& n = shape.back();
      const std::int64_t others =
          range_of(volume_of(std::span(shape).first(shape.size() - 2)) *
                   count_steps(m.is_constant() ? m : n, m.is_constant() ? sides[0] : sides[1]))
              .least;
      const std::int64_t cores = profile.cube_cores;
      const std::int64_t sharers =
          others >= 4 * cores ? 1 : cores / std::gcd(cores, std::max<std::int64_t>(others, 1));
      if (!m.is_constant())
        sides[0] = cube.shape[1] == typical_few_rows ? Size::max(m, 1)
                                                     : even_step(m, cube.tile[1], 6, sharers);
      if (!n.is_constant())
        sides[1] = even_step(n, cube.tile[3], 16, m.is_constant() ? sharers : 1);
      if (!depth_.is_constant()) k_ = even_step(depth_, cube.tile[2], 4);
      // A variant that is not chosen needs no room.
      if (!m.is_constant() && cube.shape[1] == typical_few_rows)
        sides[0] = Size::min(sides[0], most_few_rows);
    }
    grid_.tile = tile_within(Sizes(shape.begin(), shape.end() - 2), cube.tile[0]);
    grid_.tile.insert(grid_.tile.end(), sides.begin(), sides.end());
    grid_.is_chosen = is_chosen;
  }

  void expand(Chain epilogue, std::int64_t band_elements) {
    if (only_adds_in_place(epilogue)) {
      adds_ = true;
      return for_each_tile(build_, grid_, [&](const Box& box) {
        multiply(box, graph_.add_window(epilogue.results[0], box), 0, count_steps(depth_, k_));
      });
    }
    const TensorId result = matmul_.output();
    const bool sums_at_home =
        result_.type == sums_type() && surroundings_.is_direct(graph_, result) &&
        has_unit_stride(graph_, result) && std::erase(epilogue.results, result) > 0;
    TileGrid grid = grid_;
    std::ranges::transform(grid.extents, epilogue.extents(graph_), grid.extents.begin(), Size::max);
    for_each_tile(build_, grid, [&](const Box& box) {
      const TensorId sums = sums_at_home ? graph_.add_window(result, box) : new_sums(box);
      multiply(box, sums, 0, count_steps(depth_, k_));
      if (!epilogue.operations.empty())
        return finish_in_bands(build_, surroundings_, epilogue, result, sums, box, band_elements);
      if (!sums_at_home) store_tile(build_, sums, result, box.offset);
    });
  }

  /// Returns the sum of the parts, which is the result itself if that has the type of the sums.
  TensorId expand_split(std::int64_t splits) {
    const Form form{sums_type(), result_.shape, result_.valid};
    const Size steps = count_steps(depth_, k_);
    Operation sum{
        .kind = Kind::reduce_acc,
        .outputs = {form.type == result_.type ? matmul_.output() : graph_.add_tensor(form)}};
    for (std::int64_t split = 0; split < splits; ++split) {
      const TensorId partial = sum.inputs.emplace_back(graph_.add_tensor(form));
      for_each_tile(build_, grid_, [&](const Box& box) {
        const TensorId sums = new_sums(box);
        multiply(box, sums, steps * split / splits, steps * (split + 1) / splits);
        store_tile(build_, sums, partial, box.offset);
      });
    }
    graph_.operations.push_back(sum);
    return sum.output();
  }

 private:
  [[nodiscard]] DataType sums_type() const {
    return accumulator_for(graph_.type_of(matmul_.inputs[0]));
  }

  /// As in `sums += a @ b`, which needs no tile for the product.
  [[nodiscard]] bool only_adds_in_place(const Chain& epilogue) const {
    if (epilogue.operations.size() != 1 || epilogue.inputs.size() != 1 ||
        epilogue.results.size() != 1)
      return false;
    const Operation& add = epilogue.operations[0];
    const TensorId sums = add.output();
    return add.on_pieces && add.kind == Kind::map && add.function == Elementwise::add &&
           result_.type == sums_type() && surroundings_.is_direct(graph_, sums) &&
           has_unit_stride(graph_, sums) && is_same_place(graph_, epilogue.inputs[0], sums);
  }

  TensorId new_sums(const Box& box) {
    Form sums = result_.part(box);
    sums.type = sums_type();
    return build_.tile(sums);
  }

  /// Over the steps of K in [first, last). With none, one of no depth gives zeros.
  void multiply(const Box& box, TensorId sums, const Size& first, const Size& last) {
    const auto nz = [&](TensorId tensor, int bit) {
      return graph_.storage_of(tensor).nz ? bit : 0;
    };
    const std::array forms{build_.form(matmul_.inputs[0]), build_.form(matmul_.inputs[1])};
    // Where each operand has K.
    const std::array depth_axes{forms[0].shape.size() - (matmul_.transposed[0] ? 2 : 1),
                                forms[1].shape.size() - (matmul_.transposed[1] ? 1 : 2)};
    const Size valid_depth =
        Size::min(forms[0].count(depth_axes[0]), forms[1].count(depth_axes[1]));
    const Size end = Size::min(valid_depth, last * k_);
    const bool is_even = end.is_constant() && end == last * k_ && last != first;
    build_.loop(Size::max(last - first, 1), [&](const Size& step) {
      Operation product{
          .kind = Kind::multiply_add,
          .outputs = {sums},
          .sizes = adds_ ? Sizes() : Sizes{step},
          .transposed = matmul_.transposed,
          .nz_mask = static_cast<std::uint8_t>(nz(matmul_.inputs[0], 1) | nz(matmul_.inputs[1], 2) |
                                               nz(matmul_.output(), 4)),
          .label = matmul_.label,
          .line = matmul_.line};
      const Size start = (first + step) * k_;
      for (std::size_t side = 0; side < 2; ++side) {
        const TensorId operand = matmul_.inputs[side];
        const bool swaps = matmul_.transposed[side];
        Box part = part_for({swapped_if(swaps, box.offset), swapped_if(swaps, box.shape),
                             swapped_if(swaps, box.valid)},
                            forms[side].shape);
        part.offset[depth_axes[side]] = start;
        part.shape[depth_axes[side]] = k_;
        part.valid[depth_axes[side]] = is_even ? k_ : end - start;
        product.inputs.push_back(
            surroundings_.is_direct(graph_, operand, true)
                ? graph_.add_window(operand, part)
                : load_tile(build_, operand, part.offset, forms[side].part(part)));
      }
      build_.append(std::move(product));
    });
  }

  Builder& build_;
  Graph& graph_;
  const Surroundings& surroundings_;
  const Operation& matmul_;
  Form result_;
  Size depth_;
  TileGrid grid_;
  Size k_;
  bool adds_ = false;
};

}  // namespace

Size even_step(const Size& extent, std::int64_t most, std::int64_t unit, std::int64_t sharers) {
  const Size needed = count_steps(extent, most);
  const Size pieces = sharers == 1 ? needed
                                   : clamp(extent / least_shared_side, needed,
                                           count_steps(needed, sharers) * sharers);
  return Size::max(count_steps(count_steps(extent, pieces), unit), 1) * unit;
}

void finish_in_bands(Builder& build, const Surroundings& surroundings, const Chain& epilogue,
                     TensorId result, TensorId sums, const Box& box, std::int64_t band_elements) {
  const Form whole = build.form(result);
  TileGrid bands{box.shape, tile_within(box.shape, band_elements)};
  for (std::size_t axis = 0; axis < box.shape.size(); ++axis)
    bands.extents[axis] = Size::min(box.valid[axis], box.shape[axis]);
  for_each_tile(build, bands, [&](const Box& band) {
    const Form in_box = Form{whole.type, box.shape, box.valid}.part(band).spell_out();
    const Box in_result{plus(band.offset, box.offset), band.shape, in_box.valid};
    const bool is_ready = surroundings.is_host && build.form(sums).type == whole.type;
    epilogue.emit(
        build, in_result,
        {{result, is_ready ? build.graph().add_window(sums, band)
                           : load_tile(build, sums, band.offset, whole.part(in_result))}});
  });
}

std::vector<TilingQuestion> matmul_questions(const Graph& graph, const Operation& matmul) {
  TilingQuestion question{
      .kind = TilingQuestion::Kind::matmul,
      .type = graph.type_of(matmul.inputs[0]),
      .shapes = {},
      .right_is_transposed = matmul.transposed[1] == has_unit_stride(graph, matmul.inputs[1]),
      .tile = matmul.wishes.cube,
      // One core gains nothing from a split.
      .split_k =
          graph.storage_of(matmul.output()).nz || matmul.in_kernel ? false : matmul.wishes.split_k};
  for (std::size_t side = 0; side < 2; ++side) {
    const Sizes shape = operand_shape(graph, matmul, side);
    Shape& numbers = question.shapes.emplace_back();
    for (const Size& extent : shape) {
      const bool is_batch = numbers.size() + 2 < shape.size();
      numbers.push_back(extent.is_constant() ? extent.value()
                        : is_batch           ? typical_batch
                                             : typical_side);
    }
  }
  if (operand_shape(graph, matmul, 0).end()[-2].is_constant() || !question.tile.empty() ||
      question.split_k == true)
    return {question};
  question.split_k = false;
  std::vector questions{question, question};
  questions[1].shapes[0].end()[-2] = typical_few_rows;
  return questions;
}

void expand_matmul(Builder& build, const Surroundings& surroundings,
                   std::span<const Operation> group, const Operation& matmul,
                   std::span<const Tiling> cubes, const Sizes& vector_tile,
                   const ChipProfile& profile) {
  if (volume_of(build.form(matmul.output()).shape) == 0) return;
  MatmulTiles tiles(build, surroundings, matmul);
  if (cubes[0].splits == 0) {
    const Size has_many =
        cubes.size() == 1 || !profile.is_host()
            ? 1
            : is_greater(build.form(matmul.output()).shape.end()[-2], most_few_rows);
    for (std::size_t variant = 0; variant < cubes.size(); ++variant) {
      const Size is_chosen = variant == 0 ? has_many : 1 - has_many;
      if (is_chosen == 0) continue;
      tiles.cut(cubes[variant], profile, is_chosen);
      tiles.expand(Chain(build.graph(), surroundings, group), volume_of(vector_tile).value());
    }
    return;
  }
  tiles.cut(cubes[0], profile);
  const TensorId sum = tiles.expand_split(cubes[0].splits);
  std::vector<Operation> rest;
  if (sum != matmul.output()) rest.push_back({.inputs = {sum}, .outputs = matmul.outputs});
  std::ranges::copy_if(group, std::back_inserter(rest),
                       [](const Operation& operation) { return operation.kind != Kind::matmul; });
  if (!rest.empty()) Chain(build.graph(), surroundings, rest).expand(build, vector_tile);
}

}  // namespace plait
