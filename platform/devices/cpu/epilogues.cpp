#include "platform/devices/cpu/epilogues.hpp"

#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/panels.hpp"

namespace plait {
namespace {

bool is_one_wide_matrix(const ir::Form& form) {
  for (std::size_t axis = 0; axis + 2 < form.shape.size(); ++axis) {
    if (form.shape[axis] != 1 || !form.is_full(axis)) return false;
  }
  return ir::at_least(form.shape.back(), ir::panel_width);
}

bool is_read_only_once(const ir::Kernel& kernel, ir::TensorId tile) {
  const auto root_of = [&](ir::TensorId tensor) { return kernel.graph->root_of(tensor); };
  std::ptrdiff_t reads = 0;
  for (const ir::Operation& operation : kernel.body) {
    reads += std::ranges::count(operation.inputs, root_of(tile), root_of);
    if (operation.kind == ir::Kind::multiply_add || operation.reads_output())
      reads += std::ranges::count(operation.outputs, root_of(tile), root_of);
  }
  return reads == 1;
}

}  // namespace

std::size_t epilogue_length(const ir::Kernel& kernel, const ir::Operation& product) {
  const ir::Graph& graph = *kernel.graph;
  const ir::Form form = graph.form_of(product.output());
  const auto has_whole_rows = [&](ir::TensorId tensor) {
    const Sizes& shape = graph.tensors[tensor].shape;
    return !shape.empty() && shape.back() == form.shape.back() && has_unit_stride(graph, tensor);
  };
  if (!is_one_wide_matrix(form)) return 0;
  std::vector<ir::TensorId> read = product.inputs;
  const ir::Operation* last = &product;
  for (std::size_t length = 1; length <= 3 && last != &kernel.body.back(); ++length) {
    const ir::TensorId sums = last->output();
    const ir::Operation& next = *(last + 1);
    const bool adds = next.function == Elementwise::add && length <= 2;
    if (next.kind != ir::Kind::map || (!adds && next.function != Elementwise::relu) ||
        !is_in_core(graph.space_of(sums)) || std::ranges::count(next.inputs, sums) != 1 ||
        !is_read_only_once(kernel, sums) || graph.form_of(next.output()) != form ||
        !std::ranges::all_of(next.inputs, has_whole_rows) || !has_whole_rows(next.output()))
      return 0;
    read.insert(read.end(), next.inputs.begin(), next.inputs.end());
    last = &next;
    // The result is written while the operands are still being read.
    const ir::StorageId result = graph.root_of(next.output());
    const auto is_apart = [&](ir::TensorId input) { return graph.root_of(input) != result; };
    if (graph.space_of(next.output()) == ir::Space::ddr)
      return std::ranges::all_of(read, is_apart) ? length : 0;
    if (!adds) return 0;
  }
  return 0;
}

}  // namespace plait
