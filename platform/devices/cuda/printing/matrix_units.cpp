#include "platform/devices/cuda/printing/matrix_units.hpp"

namespace plait::cuda {
namespace {

constexpr std::int64_t least_side = 8;
constexpr std::int64_t most_depth = 256;

bool is_one_matrix(const View& view) {
  return view.shape.size() >= 2 && ir::is_constant(view.shape) &&
         ir::volume_of(view.shape) == view.shape.back() * view.shape.end()[-2];
}

/// The one step that writes the operand's storage, if it is a copy that only the product reads.
Step* copy_before(Plan& plan, std::size_t product, const View& operand) {
  if (plan.homes.at(operand.root).kind != Home::Kind::shared) return nullptr;
  Step* copy = nullptr;
  std::ptrdiff_t uses = 0;
  for (Step& step : plan.steps) {
    uses += std::ranges::count(step.inputs, operand.root, &View::root);
    if (!step.output || step.output->root != operand.root) continue;
    ++uses;
    copy = &step;
  }
  Step& last = plan.steps[product];
  if (uses != 2 || copy == nullptr || copy > &last || copy->kind != ir::Kind::map ||
      copy->function != Elementwise::cast || copy->inputs.size() != 1 || copy->is_atomic() ||
      copy->scope != last.scope)
    return nullptr;
  const View& source = copy->inputs[0];
  const Home& home = plan.homes.at(source.root);
  const bool is_overwritten = std::any_of(copy, &last, [&](const Step& step) {
    return step.output && plan.homes.at(step.output->root).place == home.place;
  });
  const bool is_plain = source.type == operand.type && !source.nz &&
                        home.kind != Home::Kind::literal && source.shape == copy->output->shape &&
                        copy->output->first == operand.first && is_one_matrix(*copy->output);
  return is_plain && !is_overwritten ? copy : nullptr;
}

std::optional<View> read_through(const Step& copy, View operand) {
  const View& from = copy.inputs[0];
  const View& to = *copy.output;
  for (const int back : {-2, -1}) {
    const auto axis =
        std::ranges::find(to.strides, operand.strides.end()[back]) - to.strides.begin();
    if (axis == std::ssize(to.strides) || to.shape[axis] != operand.shape.end()[back])
      return std::nullopt;
    operand.strides.end()[back] = from.strides[axis];
    operand.counts.end()[back] = Size::min(operand.counts.end()[back], from.counts[axis]);
  }
  operand.root = from.root;
  operand.first = from.first;
  return operand;
}

}  // namespace

bool suits_matrix_units(const Step& step) {
  if (step.kind != ir::Kind::multiply_add || step.output->type != DataType::fp32) return false;
  const View& right = step.inputs[1];
  return is_half(right.type) && is_one_matrix(*step.output) &&
         std::ranges::all_of(step.inputs, is_one_matrix) &&
         step.output->shape.end()[-2].value() > 1 && right.shape.back().value() >= least_side &&
         right.shape.end()[-2].value() >= least_side && right.shape.end()[-2].value() <= most_depth;
}

void skip_operand_copies(Plan& plan, std::size_t product) {
  for (View& operand : plan.steps[product].inputs) {
    while (Step* copy = copy_before(plan, product, operand)) {
      const std::optional<View> source = read_through(*copy, operand);
      if (!source) break;
      operand = *source;
      copy->inputs.clear();
      copy->output.reset();
    }
  }
}

Staging staging_for(const ThreadLayout& layout, const View& operand, std::size_t side) {
  const int depth_axis = side == 0 ? -1 : -2;
  const std::int64_t depth = operand.shape.end()[depth_axis].value();
  const std::int64_t across = ir::round_up(operand.shape.end()[-3 - depth_axis].value(),
                                           side == 0 ? layout.rows_at_once() : 64);
  if (operand.strides.end()[depth_axis] == 1) return {false, across, ir::round_up(depth, 64)};
  return {true, ir::round_up(depth, 16), across};
}

bool can_prefetch(const Plan& plan, const Step& product, const View& operand) {
  const Home& home = plan.homes.at(operand.root);
  if (product.scope < 0 || plan.steps[product.scope].kind != ir::Kind::loop ||
      home.kind != Home::Kind::argument || plan.written.contains(home.place))
    return false;
  bool is_foreseen = true;
  const auto look_at = [&](const Size& size) {
    ir::for_each_leaf(size, [&](const ir::Atom& atom) {
      is_foreseen =
          is_foreseen && std::none_of(&plan.steps[product.scope], &product, [&](const Step& step) {
            return step.kind == ir::Kind::element && atom.is_variable() &&
                   step.operation->variable == atom.variable;
          });
    });
  };
  look_at(operand.first);
  for (const Sizes* sizes : {&operand.counts, &operand.strides, &product.counts})
    std::ranges::for_each(*sizes, look_at);
  return is_foreseen;
}

}  // namespace plait::cuda
