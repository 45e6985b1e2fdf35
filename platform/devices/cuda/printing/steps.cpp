#include "platform/devices/cuda/printing/steps.hpp"

#include <numeric>
#include <set>

#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::cuda {
namespace {

using ir::Kind;
using ir::Operation;
using ir::TensorId;

[[noreturn]] void refuse_without(const Operation& operation, std::string_view pass) {
  ir::refuse(
      fmt::format("this {} cannot run as it is; it needs the pass {}", name_of(operation), pass));
}

void swap_last_axes(View& view) {
  for (Sizes* sizes : {&view.shape, &view.counts, &view.strides})
    std::swap(sizes->back(), sizes->end()[-2]);
}

/// Gives it leading axes along which it repeats.
View with_rank(View view, std::size_t rank) {
  rank = std::max<std::size_t>(rank, 1);
  const std::size_t more = rank - std::min(rank, view.shape.size());
  view.shape.insert(view.shape.begin(), more, 1);
  view.counts.insert(view.counts.begin(), more, 1);
  view.strides.insert(view.strides.begin(), more, 0);
  return view;
}

class StepMaker {
 public:
  explicit StepMaker(const ir::Kernel& kernel) : kernel_(kernel), graph_(*kernel.graph) {}

  std::vector<Step> run() {
    for (const Operation& operation : kernel_.body) add(operation);
    return std::move(steps_);
  }

 private:
  [[nodiscard]] Size settled(const Size& size) const {
    if (zeros_.empty() || size.is_constant()) return size;
    return ir::substitute(size, [&](const ir::Atom& atom) {
      if (atom.kind == ir::Atom::Kind::name) return ir::size_named(atom.text);
      if (atom.kind == ir::Atom::Kind::element) return ir::element_numbered(atom.variable);
      return zeros_.contains(atom.variable) ? Size(0) : ir::index_numbered(atom.variable);
    });
  }
  [[nodiscard]] Sizes settled(Sizes sizes) const {
    for (Size& size : sizes) size = settled(size);
    return sizes;
  }

  [[nodiscard]] Sizes counts_of(const ir::Form& form) const {
    Sizes counts;
    for (std::size_t axis = 0; axis < form.shape.size(); ++axis)
      counts.push_back(Size::max(settled(form.count(axis)), 0));
    return counts;
  }
  [[nodiscard]] Sizes counts_of(TensorId tensor) const { return counts_of(graph_.form_of(tensor)); }

  [[nodiscard]] ir::Box box_of(TensorId tensor) const {
    return {graph_.tensors[tensor].offset, graph_.tensors[tensor].shape};
  }

  /// Of a tensor that broadcasts to a box with these counts.
  [[nodiscard]] Sizes counts_within(TensorId tensor, const Sizes& counts) const {
    Sizes own = graph_.tensors[tensor].shape;
    for (std::size_t axis = 0; axis < own.size(); ++axis) {
      if (own[axis] != 1) own[axis] = counts[counts.size() - own.size() + axis];
    }
    return own;
  }

  Step& begin(const Operation& operation, Kind kind) {
    return steps_.emplace_back(Step{.operation = &operation,
                                    .kind = kind,
                                    .function = operation.function,
                                    .scope = open_.empty() ? -1 : open_.back().step,
                                    .sizes = settled(operation.sizes)});
  }

  /// Adds its bound to the latest step.
  View place(TensorId tensor, const ir::Box& box, const Sizes& counts) {
    const ir::Storage& storage = graph_.storage_of(tensor);
    ir::Alias layout = layout_of(graph_, graph_.tensors[tensor].storage, {});
    View view{layout.root, storage.type, layout.offset, settled(box.shape), counts, layout.strides};
    Bound bound{tensor, settled(box.offset), counts, settled(storage.shape)};
    if (storage.nz) {
      view.strides = ir::row_major_strides(stored_shape(storage));
      view.nz = {bound.offset.back(), view.strides.end()[-3]};
      view.strides.erase(view.strides.end() - 3);
    }
    view.strides = settled(view.strides);
    view.first = std::inner_product(bound.offset.begin(), bound.offset.end() - (storage.nz ? 1 : 0),
                                    view.strides.begin(), settled(view.first));
    for (std::size_t axis = 0; axis < counts.size(); ++axis) {
      const Size& offset = bound.offset[axis];
      if (!offset.is_constant() || !ir::at_least(offset, 0) ||
          !ir::at_least(bound.whole[axis], offset + view.shape[axis]))
        bound.open_axes.push_back(axis);
    }
    if (const ir::Storage& root = graph_.storages[layout.root]; root.rows || layout.is_window) {
      const Size elements = ir::volume_of(buffer_shape(root));
      const auto add_reach = [](const Size& extent, const Size& stride) {
        return (extent - 1) * stride;
      };
      const bool is_fixed =
          view.first.is_constant() && ir::is_constant(view.strides) && ir::is_constant(view.shape);
      if (!is_fixed || !ir::at_least(view.first, 0) ||
          !ir::at_least(elements - 1, std::inner_product(view.shape.begin(), view.shape.end(),
                                                         view.strides.begin(), view.first,
                                                         std::plus(), add_reach)))
        bound.root_elements = elements;
      bound.first = view.first;
      bound.strides = view.strides;
    }
    if (!bound.open_axes.empty() || bound.root_elements)
      steps_.back().bounds.push_back(std::move(bound));
    for (std::size_t axis = 0; axis < counts.size() && !storage.nz; ++axis) {
      if (view.shape[axis] == 1) view.strides[axis] = 0;
    }
    return view;
  }
  View place(TensorId tensor, const Sizes& counts) { return place(tensor, box_of(tensor), counts); }

  Step& begin_on(const Operation& operation, Kind kind, const ir::Box& box, const Sizes& counts) {
    Step& step = begin(operation, kind);
    step.output = with_rank(place(operation.output(), box, counts), 1);
    step.counts = step.output->counts;
    return step;
  }
  Step& begin_on_output(const Operation& operation, Kind kind) {
    return begin_on(operation, kind, box_of(operation.output()), counts_of(operation.output()));
  }

  /// As an input of an elementwise step, which reads a repeated element only once.
  static void add_repeating(Step& step, const View& given) {
    View& view = step.inputs.emplace_back(with_rank(given, step.counts.size()));
    for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
      if (view.strides[axis] == 0) view.shape[axis] = view.counts[axis] = 1;
    }
  }
  void add_broadcast(Step& step, TensorId input) {
    add_repeating(step, place(input, counts_within(input, step.counts)));
  }

  void add(const Operation& operation) {
    if (operation.is_control()) return add_control(operation);
    if (operation.views() || operation.assembles()) return add_copy(operation);
    if (operation.multiplies() || (operation.kind == Kind::matmul && operation.is_on_tiles()))
      return add_product(operation);
    if (operation.kind == Kind::to_l0 || (operation.rearranges() && operation.is_on_tiles()))
      return add_rearranging(operation);
    if (operation.is_along_axis()) return add_along_axis(operation);
    switch (operation.kind) {
      case Kind::map:
      case Kind::zero:
      case Kind::iota: {
        Step& step =
            begin_on_output(operation, operation.kind == Kind::iota ? Kind::iota : Kind::map);
        for (const TensorId input : operation.inputs) add_broadcast(step, input);
        return;
      }
      case Kind::reduce:
        return add_fold(operation);
      case Kind::gather:
        return add_gather(operation);
      case Kind::reduce_acc:
      case Kind::atomic_rmw:
        refuse_without(operation, "atomic_lowering");
      default:
        refuse_without(operation,
                       operation.call || operation.is_on_tiles() ? "lowering" : "expansion");
    }
  }

  void add_control(const Operation& operation) {
    if (operation.kind == Kind::end) {
      const bool has_step = open_.back().has_step;
      open_.pop_back();
      if (has_step) begin(operation, Kind::end);
      return;
    }
    if (operation.kind == Kind::loop && operation.sizes[0] == 1) {
      zeros_.insert(operation.variable);
      return open_.push_back({open_.empty() ? -1 : open_.back().step, false});
    }
    Step& step = begin(operation, operation.kind == Kind::kernel ? Kind::parallel : operation.kind);
    if (operation.opens()) open_.push_back({static_cast<int>(steps_.size()) - 1, true});
    if (operation.kind != Kind::element) return;
    const Sizes ones(graph_.tensors[operation.inputs[0]].offset.size(), 1);
    step.inputs = {with_rank(
        place(operation.inputs[0], {graph_.tensors[operation.inputs[0]].offset, ones}, ones), 1)};
  }

  void add_copy(const Operation& copy) {
    const bool has_nz = graph_.storage_of(copy.inputs[0]).nz || graph_.storage_of(copy.output()).nz;
    if (has_nz != copy.is_nz.value_or(false)) {
      if (has_nz) refuse_without(copy, "cube_attributes");
      ir::refuse("a copy is marked NZ, but its tensor is not in that layout");
    }
    const Sizes counts = counts_of(copied_form(graph_, copy));
    Step& step = begin_on(copy, Kind::map, box_written(graph_, copy), counts);
    step.function = Elementwise::cast;
    add_repeating(step, place(copy.inputs[0], box_read(graph_, copy, 0), counts));
  }

  void add_rearranging(const Operation& operation) {
    Step& step = begin_on_output(operation, Kind::map);
    step.function = Elementwise::cast;
    const TensorId from = operation.inputs[0];
    if (operation.kind == Kind::expand) return add_broadcast(step, from);
    if (operation.kind == Kind::reshape) {
      const auto layout = layout_in_input(graph_, operation);
      ir::require(layout.has_value(),
                  "a reshape in a kernel needs a tile with no gaps; load its input first");
      View view = place(from, counts_of(from));
      view.shape = settled(graph_.tensors[operation.output()].shape);
      view.counts = counts_of(operation.output());
      view.strides = settled(layout->strides);
      return add_repeating(step, view);
    }
    Shape order = operation.axes;
    if (operation.kind == Kind::to_l0) {
      order.resize(graph_.tensors[from].shape.size());
      std::iota(order.begin(), order.end(), 0);
      order = ir::swapped_if(operation.transposed[0], order);
    }
    Sizes counts(order.size());
    for (std::size_t axis = 0; axis < order.size(); ++axis) counts[order[axis]] = step.counts[axis];
    const View given = place(from, counts);
    View view = given;
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
      view.shape[axis] = given.shape[order[axis]];
      view.counts[axis] = given.counts[order[axis]];
      view.strides[axis] = given.strides[order[axis]];
    }
    add_repeating(step, view);
  }

  /// An input that has its own count along the step's axis.
  void add_lines(Step& step, TensorId input) {
    Sizes counts = counts_within(input, step.counts);
    counts[step.axis()] = counts_of(input)[step.axis()];
    step.inputs.push_back(place(input, counts));
  }

  void add_fold(const Operation& reduce) {
    if (!reduce.keep_axes || reduce.axes.size() != 1) refuse_without(reduce, "lowering");
    add_lines(begin_on_output(reduce, Kind::reduce), reduce.inputs[0]);
  }

  /// Its table keeps two axes.
  void add_gather(const Operation& gather) {
    Step& step = begin_on_output(gather, Kind::gather);
    step.inputs.push_back(
        place(gather.inputs[0], {counts_of(gather.inputs[0])[0], step.counts.back()}));
    View& indices = step.inputs.emplace_back(place(gather.inputs[1], leading(step.counts)));
    indices.shape.push_back(1);
    indices.counts.push_back(1);
    indices.strides.push_back(0);
  }

  void add_along_axis(const Operation& operation) {
    if (operation.kind == Kind::scatter_along) return add_scatter(operation);
    Step& step = begin_on_output(operation, operation.kind);
    if (operation.kind == Kind::running_sum)
      return step.inputs.push_back(place(operation.inputs[0], step.counts));
    add_lines(step, operation.inputs[0]);
    if (operation.kind == Kind::gather_along) add_broadcast(step, operation.inputs[1]);
  }

  /// A copy, and then a step whose inputs are the indices and the values.
  void add_scatter(const Operation& scatter) {
    Step& copy = begin_on_output(scatter, Kind::map);
    copy.function = Elementwise::cast;
    add_broadcast(copy, scatter.inputs[0]);
    Step& step = begin_on_output(scatter, Kind::scatter_along);
    Sizes counts = counts_of(scatter.inputs[1]);
    const Sizes values = counts_of(scatter.inputs[2]);
    for (std::size_t axis = 0; axis < counts.size(); ++axis) {
      if (axis != step.axis()) counts[axis] = Size::min(counts[axis], step.counts[axis]);
      if (!values.empty()) counts[axis] = Size::min(counts[axis], values[axis]);
    }
    step.inputs.push_back(place(scatter.inputs[1], counts));
    step.inputs.push_back(
        with_rank(place(scatter.inputs[2], values.empty() ? values : counts), counts.size()));
  }

  void add_product(const Operation& multiply) {
    const std::vector<TensorId>& operands = multiply.inputs;
    if (multiply.multiplies() &&
        graph_.type_of(multiply.output()) != ir::accumulator_for(graph_.type_of(operands[0])))
      refuse_without(multiply, "cube_attributes");
    Step& step = begin_on_output(multiply, Kind::multiply_add);
    if (step.sizes.empty()) step.sizes = {multiply.kind == Kind::multiply_add ? 1 : 0};
    const auto as_multiplied = [&](std::size_t side, const Sizes& sizes) {
      return ir::swapped_if(multiply.transposed[side], sizes);
    };
    const Size depth = Size::min(as_multiplied(0, counts_of(operands[0])).back(),
                                 as_multiplied(1, counts_of(operands[1])).end()[-2]);
    for (std::size_t side = 0; side < 2; ++side) {
      Sizes counts =
          as_multiplied(side, counts_within(operands[side], as_multiplied(side, step.counts)));
      counts.end()[side == 0 ? -1 : -2] = depth;
      View view = place(operands[side], as_multiplied(side, counts));
      ir::require(!view.nz, "a multiply cannot read the NZ layout; copy its operand first");
      if (multiply.transposed[side]) swap_last_axes(view);
      step.inputs.push_back(with_rank(view, step.counts.size()));
    }
  }

  struct OpenScope {
    int step;
    bool has_step;
  };

  const ir::Kernel& kernel_;
  const ir::Graph& graph_;
  std::vector<Step> steps_;
  std::vector<OpenScope> open_;
  /// The indices of loops with one trip.
  std::set<std::uint32_t> zeros_;
};

}  // namespace

std::vector<Step> steps_of(const ir::Kernel& kernel) { return StepMaker(kernel).run(); }

Sizes leading(const Sizes& sizes) { return Sizes(sizes.begin(), sizes.end() - 1); }

}  // namespace plait::cuda
