#include "platform/devices/cuda/printing/block.hpp"

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/layout.hpp"

namespace plait::cuda {

const std::string& Block::name_of(ir::StorageId root) {
  std::string& name = names_[root];
  if (name.empty())
    name = code.fresh_name(plan.homes.at(root).kind == Home::Kind::registers ? "tile" : "memory");
  return name;
}

std::string Block::address(const View& view, const Texts& indices) {
  std::string text = name_of(view.root);
  if (view.first != 0) text += " + " + code.unchecked(view.first);
  for (std::size_t axis = 0; axis < indices.size(); ++axis) {
    if (view.nz && axis + 1 == indices.size()) {
      const std::string column = fmt::format("({} + {})", code.unchecked(view.nz->first_column),
                                             indices[axis].empty() ? "0" : indices[axis]);
      text += fmt::format(" + {0} / {1} * {2} + {0} % {1}", column, ir::nz_columns(view.type),
                          code.unchecked(view.nz->block_stride));
    } else if (!indices[axis].empty() && view.strides[axis] != 0) {
      text += fmt::format(" + {} * {}", indices[axis], code.unchecked(view.strides[axis]));
    }
  }
  return text;
}

std::string Block::value(const View& view, const Texts& indices) {
  if (home_of(view).kind != Home::Kind::literal)
    return fmt::format("widen(*({}))", address(view, indices));
  return literal(load(graph.storages[view.root].data->data(), view.type), view.type);
}

std::string Block::compute(const Step& step, const Texts& values) const {
  const DataType type = step.output->type;
  if (values.empty()) return literal({}, type);
  std::string_view function = traits_of(step.function).name;
  // Beside products that round to 16 bits, a last few bits of an exponential are not worth its
  // time.
  if (step.function == Elementwise::exp && plan.layout.has_matrix_units &&
      step.inputs[0].type != DataType::fp64)
    function = "quick_exp";
  return fmt::format("convert<{}>({})", plait::name_of(type),
                     step.function == Elementwise::cast
                         ? values[0]
                         : fmt::format("op::{}({})", function, fmt::join(values, ", ")));
}

std::string Block::folding(const Step& step) {
  const DataType type = step.inputs[0].type;
  return fmt::format("{}, [](auto a, auto b) {{ return op::{}(a, b); }}",
                     literal(identity_of(step.function, type), type),
                     traits_of(step.function).name);
}

Texts Block::has_elements(const Sizes& counts) {
  Texts conditions;
  for (const Size& count : counts) {
    if (ir::at_least(count, 1)) continue;
    std::string condition = code.size(count) + " > 0";
    if (std::ranges::count(conditions, condition) == 0) conditions.push_back(std::move(condition));
  }
  return conditions;
}

void Block::will_touch(const Step& step) {
  std::set<std::int64_t> reads;
  for (const View& input : step.inputs) reads.insert(home_of(input).place);
  barriers.access(reads, {home_of(*step.output).place});
}

}  // namespace plait::cuda
