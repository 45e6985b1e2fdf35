// A step on tiles loads the operands that are not in registers, computes, and stores.

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/layout.hpp"
#include "platform/devices/cuda/printing/block.hpp"

namespace plait::cuda {
namespace {

std::string panels_of(const Staging& staging, const std::string& buffer) {
  return fmt::format(
      "Panels<{}, {}>{{shared + {}{}}}", staging.lines, staging.length, staging.offset,
      staging.is_prefetched ? fmt::format(" + {} * {}", buffer, staging.bytes()) : "");
}

class TileStep {
 public:
  TileStep(Block& block, const Step& step, const StepPlan& way)
      : block_(block),
        code_(block.code),
        step_(step),
        way_(way),
        output_(*step.output),
        tile_(TileShape::of(output_.shape)) {}

  void print() {
    if (step_.kind == ir::Kind::reduce) return print_fold();
    if (step_.kind == ir::Kind::multiply_add) return print_product();
    if (step_.kind == ir::Kind::iota) {
      const std::string first = code_.size(step_.sizes[0]);
      const std::string distance = code_.size(step_.sizes[1]);
      const std::string result = begin_result();
      return end_filled(result, fmt::format("convert<{}>({} + {} * ({}.column(j) + v))",
                                            name_of(output_.type), first, distance, result));
    }
    if (is_plain_copy()) return end_result(tile_of(step_.inputs[0]));
    Texts values;
    for (const View& input : step_.inputs) {
      values.push_back(block_.home_of(input).kind == Home::Kind::literal
                           ? block_.value(input, {})
                           : tile_of(input) + "(i, j, v)");
    }
    end_filled(begin_result(), block_.compute(step_, values));
  }

 private:
  [[nodiscard]] bool is_plain_copy() const {
    return step_.function == Elementwise::cast && step_.inputs.size() == 1 &&
           step_.inputs[0].type == output_.type && shape_for(step_.inputs[0]) == tile_;
  }

  /// An operand that repeats along only some of the rows' axes is loaded for each row.
  [[nodiscard]] TileShape shape_for(const View& view) const {
    const TileShape own = TileShape::of(view.shape);
    return {own.rows == 1 ? 1 : tile_.rows, own.columns};
  }

  std::string declare(DataType type, TileShape shape) {
    std::string name = code_.fresh_name("part");
    code_.line("Tile<Threads, {}, {}, {}> {};", name_of(type), shape.rows, shape.columns, name);
    return name;
  }

  /// Of the step's leading axes, in terms of `row`.
  [[nodiscard]] Texts row_indices() const {
    Texts indices(output_.shape.size() - 1);
    for (std::int64_t inside = 1, axis = std::ssize(indices); axis-- > 0;) {
      const std::int64_t extent = output_.shape[axis].value();
      if (extent == 1) continue;
      indices[axis] = inside == 1 ? "row" : fmt::format("row / {}", inside);
      inside *= extent;
      if (inside != tile_.rows) indices[axis] += fmt::format(" % {}", extent);
    }
    return indices;
  }

  /// With one row for all, it is valid if any is.
  std::string is_valid_row(bool has_one_row) {
    Texts conditions = block_.has_elements(has_one_row ? step_.counts : Sizes{step_.counts.back()});
    const Texts indices = row_indices();
    for (std::size_t axis = 0; axis < indices.size() && !has_one_row; ++axis) {
      if (step_.counts[axis] != output_.shape[axis])
        conditions.push_back(fmt::format("{} < int({})",
                                         indices[axis].empty() ? "0" : indices[axis],
                                         code_.size(step_.counts[axis])));
    }
    return all_of(conditions);
  }

  std::string rows_of(const View& view, bool has_one_row, const Texts& indices) {
    const std::string address = block_.address(view, indices);
    return fmt::format("[&](int row) {{ return Row<{}>{{{}, {}}}; }}", name_of(view.type), address,
                       is_valid_row(has_one_row));
  }

  /// The arguments of `load` and `store` after the tile.
  std::string place_of(const View& view) {
    const std::string rows = rows_of(view, shape_for(view).rows == 1, row_indices());
    const std::string stride = code_.unchecked(view.strides.back());
    return fmt::format("{}, {}, {}", rows, stride, code_.size(view.counts.back()));
  }

  std::string tile_of(const View& view) {
    if (block_.plan.is_in_registers(view)) return block_.name_of(view.root);
    const std::string name = declare(view.type, shape_for(view));
    if (block_.home_of(view).kind == Home::Kind::literal) {
      code_.line("fill({}, [](int, int, int) {{ return {}; }});", name, block_.value(view, {}));
      return name;
    }
    block_.will_read(view);
    code_.line("load<{}>({}, {});", view.strides.back() == 1, name, place_of(view));
    return name;
  }

  std::string begin_result() {
    return block_.plan.is_in_registers(output_) && !way_.keeps_the_rest
               ? block_.name_of(output_.root)
               : declare(output_.type, tile_);
  }

  void end_filled(const std::string& result, const std::string& value) {
    code_.line("fill({}, [&](int i, int j, int v) {{ return {}; }});", result, value);
    end_result(result);
  }

  void end_result(const std::string& result) {
    const std::string& home = block_.name_of(output_.root);
    if (!block_.plan.is_in_registers(output_)) {
      block_.will_write(output_);
      code_.line("{}({}, {});",
                 step_.is_atomic() ? "store_adding"
                                   : fmt::format("store<{}>", output_.strides.back() == 1),
                 result, place_of(output_));
    } else if (way_.keeps_the_rest) {
      const std::string is_valid = is_valid_row(false);
      code_.line("merge({}, {}, [&](int row) {{ return {}; }}, {});", home, result, is_valid,
                 code_.size(step_.counts.back()));
    } else if (result != home) {
      code_.line("{} = {};", home, result);
    }
  }

  void print_fold() {
    const std::string input = tile_of(step_.inputs[0]);
    const std::string result = begin_result();
    code_.line("fold_rows({}, {}, {}, {}, shared + {});", result, input,
               code_.size(step_.inputs[0].counts.back()), Block::folding(step_),
               block_.plan.exchange_offset);
    end_result(result);
  }

  void print_product() {
    const Size& adds = step_.sizes[0];
    const bool may_add = !ir::at_least(0, adds);
    const std::string before = may_add ? tile_of(output_) : "";
    const std::string sums = begin_result();
    if (may_add && sums != before) code_.line("{} = {};", sums, before);
    if (!ir::at_least(adds, 1) && (may_add || !way_.uses_matrix_units))
      code_.line("if ({} <= 0) {} = {{}};", code_.size(adds), sums);
    way_.uses_matrix_units ? multiply_on_units(sums, may_add) : multiply_plainly(sums);
    end_result(sums);
  }

  void multiply_plainly(const std::string& sums) {
    const View& left = step_.inputs[0];
    const View& right = step_.inputs[1];
    block_.barriers.access({block_.home_of(left).place, block_.home_of(right).place}, {});
    const Texts indices = row_indices();
    const Texts arguments{fmt::format("{} ? {} : 0", all_of(block_.has_elements(step_.counts)),
                                      code_.size(left.counts.back())),
                          rows_of(left, false, indices),
                          code_.unchecked(left.strides.back()),
                          rows_of(right, false, {indices.begin(), indices.end() - 1}),
                          code_.unchecked(right.strides.end()[-2]),
                          code_.unchecked(right.strides.back()),
                          code_.size(step_.counts.back())};
    code_.line("multiply_plainly({}, {});", sums, fmt::join(arguments, ", "));
  }

  void multiply_on_units(const std::string& sums, bool may_add) {
    const auto is_staged_here = [](const std::optional<Staging>& staging) {
      return staging && !staging->is_prefetched;
    };
    if (std::ranges::any_of(way_.stagings, is_staged_here)) {
      block_.barriers.print();
      for (std::size_t side = 0; side < 2; ++side) {
        if (!is_staged_here(way_.stagings[side])) continue;
        block_.will_read(step_.inputs[side]);
        print_staging(block_, step_, side, *way_.stagings[side], "");
      }
      code_.line("await_panels();");
      block_.barriers.note_barrier();
    }
    const View& view = step_.inputs[0];
    const std::string buffer =
        step_.scope < 0 || block_.plan.steps[step_.scope].kind != ir::Kind::loop
            ? ""
            : fmt::format("int({} & 1)",
                          code_.variable(block_.plan.steps[step_.scope].operation->variable));
    const auto& [of_left, of_right] = way_.stagings;
    const std::string left =
        of_left ? declare(view.type, TileShape::of(view.shape)) : block_.name_of(view.root);
    if (of_left)
      code_.line("load_left<{}>({}, {});", of_left->lines_are_depths, left,
                 panels_of(*of_left, buffer));
    code_.line("multiply_on_units<{}, {}>({}, {}, {}, {});", of_right->lines_are_depths, may_add,
               sums, left, code_.size(view.counts.back()), panels_of(*of_right, buffer));
  }

  Block& block_;
  Code& code_;
  const Step& step_;
  const StepPlan& way_;
  const View& output_;
  TileShape tile_;
};

}  // namespace

void print_on_tiles(Block& block, const Step& step, const StepPlan& way) {
  TileStep(block, step, way).print();
}

void print_staging(Block& block, const Step& product, std::size_t side, const Staging& staging,
                   const std::string& buffer) {
  Code& code = block.code;
  const View& view = product.inputs[side];
  const int down = staging.lines_are_depths == (side == 0) ? -1 : -2;
  const int across = -3 - down;
  const std::string lines = fmt::format("({} ? {} : 0)", all_of(block.has_elements(product.counts)),
                                        code.size(view.counts.end()[down]));
  const std::string length = code.size(view.counts.end()[across]);
  const std::string line_stride = code.unchecked(view.strides.end()[down]);
  const std::string stride = code.unchecked(view.strides.end()[across]);
  const std::string address = block.address(view);
  // A trip's bounds are checked only when it comes.
  if (staging.is_prefetched) {
    const std::string elements =
        code.size(ir::volume_of(buffer_shape(block.graph.storages[view.root])));
    code.line("if (lies_within({}, {}, {}, {}, {}, {}))", elements, code.unchecked(view.first),
              lines, line_stride, length, stride);
  }
  code.line("{}stage<Threads::threads, {}>({}, {}, {}, {}, {}, {});",
            staging.is_prefetched ? "  " : "", block.home_of(view).kind != Home::Kind::shared,
            panels_of(staging, buffer), address, line_stride, stride, lines, length);
}

}  // namespace plait::cuda
