// In a step in memory, the block's threads take elements or lines in turn. It has any size and
// any strides.

#include "interfaces/collective/vocabulary.hpp"
#include "platform/devices/cuda/printing/block.hpp"

namespace plait::cuda {
namespace {

constexpr int warp = 32;

class MemoryStep {
 public:
  MemoryStep(Block& block, const Step& step)
      : block_(block), code_(block.code), step_(step), output_(*step.output) {}

  void print() {
    // A size may end the block, which only all of its threads together can do.
    for (const View& view : step_.inputs) compute(view.counts);
    compute(step_.counts);
    compute(step_.sizes);
    block_.will_touch(step_);
    switch (step_.kind) {
      case ir::Kind::reduce:
        return print_fold();
      case ir::Kind::running_sum:
        return print_running_sum();
      case ir::Kind::top_indices:
        return print_top_indices();
      case ir::Kind::scatter_along:
        return print_scatter();
      default:
        const Texts at = open_loop(output_, {}, 1);
        write(at, element_at(at));
        code_.close();
    }
  }

 private:
  void compute(const Sizes& sizes) {
    for (const Size& size : sizes) code_.size(size);
  }

  /// Over the view's valid elements, or its lines along an axis. `sharers` threads have each.
  Texts open_loop(const View& view, std::optional<std::size_t> along, int sharers) {
    const bool is_small =
        ir::is_constant(view.shape) && ir::volume_of(view.shape).value() < (std::int64_t{1} << 30U);
    Texts conditions = block_.has_elements(step_.counts);
    Texts extents(view.shape.size());
    std::string total = "1";
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (axis == along) continue;
      const std::string count = code_.size(view.counts[axis]);
      if (view.shape[axis] == 1) {
        if (view.counts[axis] != 1) conditions.push_back(count + " > 0");
        continue;
      }
      extents[axis] = is_small ? fmt::to_string(view.shape[axis].value()) : count;
      total += " * " + extents[axis];
    }
    const char* type = is_small ? "int" : "Index";
    code_.open(fmt::format("for ({0} at = threadIdx.x / {1}; at < ({2} ? {3} : 0); at += {4})",
                           type, sharers, all_of(conditions), total,
                           block_.plan.layout.threads / sharers));
    Texts indices(extents.size());
    for (std::string rest = "at"; const std::size_t axis : last_first(extents.size())) {
      if (extents[axis].empty()) continue;
      indices[axis] = fmt::format("at{}", axis);
      const std::string divisor = extents[axis] == "0" ? "1" : extents[axis];
      code_.line("const {} {} = {} % {};", type, indices[axis], rest, divisor);
      rest += " / " + divisor;
      if (is_small && view.counts[axis] != view.shape[axis])
        code_.line("if ({} >= {}) continue;", indices[axis], code_.size(view.counts[axis]));
    }
    return indices;
  }

  static std::vector<std::size_t> last_first(std::size_t axes) {
    std::vector<std::size_t> order;
    while (axes > 0) order.push_back(--axes);
    return order;
  }

  void write(const Texts& at, const std::string& value) {
    const std::string address = block_.address(output_, at);
    if (step_.is_atomic()) return code_.line("add_atomically({}, {});", address, value);
    code_.line("*({}) = narrow<{}>({});", address, name_of(output_.type), value);
  }

  std::string line_of(const View& view, Texts at, std::size_t axis) {
    at[axis].clear();
    const std::string address = block_.address(view, at);
    return fmt::format("Line<{}>{{{}, {}}}", name_of(view.type), address,
                       code_.unchecked(view.strides[axis]));
  }

  [[nodiscard]] std::string converted(const std::string& value) const {
    return fmt::format("convert<{}>({})", name_of(output_.type), value);
  }

  /// Declares `index`, and goes on to the loop's next trip if that is outside.
  void read_index(const std::string& value, std::size_t axis, const Size& count) {
    const std::string extent = code_.size(count);
    code_.line("const Index index = {};", value);
    code_.open(fmt::format("if (index < 0 || index >= {})", extent));
    code_.line("{}", code_.report({FaultSite::Kind::index, step_.operation},
                                  {"index", fmt::to_string(axis), extent}));
    code_.line("continue;");
    code_.close();
  }

  std::string element_at(Texts at) {
    const std::vector<View>& inputs = step_.inputs;
    if (step_.kind == ir::Kind::multiply_add) return product_at(at);
    if (step_.kind == ir::Kind::iota)
      return converted(fmt::format("{} + {} * {}", code_.size(step_.sizes[0]),
                                   code_.size(step_.sizes[1]),
                                   at.back().empty() ? "0" : at.back()));
    if (step_.kind == ir::Kind::map) {
      Texts values;
      for (const View& input : inputs) values.push_back(block_.value(input, at));
      return block_.compute(step_, values);
    }
    const bool takes_rows = step_.kind == ir::Kind::gather;
    const std::size_t axis = takes_rows ? 0 : step_.axis();
    read_index(block_.value(inputs[1], at), axis, inputs[0].counts[axis]);
    if (takes_rows) at = {"", at.back()};
    at[axis] = "index";
    return converted(block_.value(inputs[0], at));
  }

  std::string product_at(const Texts& at) {
    const std::string left = line_of(step_.inputs[0], at, at.size() - 1);
    const std::string right = line_of(step_.inputs[1], at, at.size() - 2);
    code_.line("const auto sum = {};",
               converted(fmt::format("dot<{}>({}, {}, {})",
                                     name_of(ir::accumulator_for(step_.inputs[0].type)), left,
                                     right, code_.size(step_.inputs[0].counts.back()))));
    const std::string before = block_.value(output_, at);
    return fmt::format("{} > 0 ? op::add({}, sum) : sum", code_.size(step_.sizes[0]), before);
  }

  /// A warp shares a line whose elements are neighbours, and one of only a few.
  [[nodiscard]] int sharers() const {
    Sizes lines = output_.shape;
    lines[step_.axis()] = 1;
    return step_.inputs[0].strides[step_.axis()] == 1 ||
                   ir::at_least(block_.plan.layout.threads / 8, ir::volume_of(lines))
               ? warp
               : 1;
  }

  void print_fold() {
    const View& input = step_.inputs[0];
    const Texts at = open_loop(output_, {}, sharers());
    const std::string line = line_of(input, at, step_.axis());
    code_.line("const auto total = fold_line<{}>({}, {}, {});", sharers(), line,
               code_.size(input.counts[step_.axis()]), Block::folding(step_));
    code_.line("if (threadIdx.x % {} != 0) continue;", sharers());
    write(at, converted("total"));
    code_.close();
  }

  void print_running_sum() {
    const Texts at = open_loop(output_, step_.axis(), sharers());
    const std::string to = line_of(output_, at, step_.axis());
    const std::string from = line_of(step_.inputs[0], at, step_.axis());
    code_.line("sum_line<{}>({}, {}, {});", sharers(), to, from,
               code_.size(step_.counts[step_.axis()]));
    code_.close();
  }

  void print_top_indices() {
    const std::size_t axis = step_.axis();
    const std::string wanted = code_.size(step_.counts[axis]);
    const std::string count = code_.size(step_.inputs[0].counts[axis]);
    Texts conditions = block_.has_elements(step_.counts);
    conditions.push_back(wanted + " > " + count);
    code_.fail_if(all_of(conditions), {FaultSite::Kind::count, step_.operation},
                  {wanted, fmt::to_string(axis), count});
    const Texts at = open_loop(output_, axis, warp);
    const std::string to = line_of(output_, at, axis);
    code_.line("find_top_indices<{}>({}, {}, {}, {});", step_.sizes[0] != 0, to, wanted,
               line_of(step_.inputs[0], at, axis), count);
    code_.close();
  }

  /// One thread goes along a line, so that the order is the same in each run.
  void print_scatter() {
    const std::size_t axis = step_.axis();
    const View& indices = step_.inputs[0];
    Texts at = open_loop(indices, axis, 1);
    code_.open(fmt::format("for (Index along = 0; along < {}; ++along)",
                           code_.size(indices.counts[axis])));
    at[axis] = "along";
    read_index(block_.value(indices, at), axis, step_.counts[axis]);
    const std::string value = block_.value(step_.inputs[1], at);
    at[axis] = "index";
    write(at, step_.sizes[0] == 0
                  ? value
                  : fmt::format("op::add({}, {})", block_.value(output_, at), value));
    code_.close();
    code_.close();
  }

  Block& block_;
  Code& code_;
  const Step& step_;
  const View& output_;
};

}  // namespace

void print_in_memory(Block& block, const Step& step) { MemoryStep(block, step).print(); }

}  // namespace plait::cuda
