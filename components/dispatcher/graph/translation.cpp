#include "components/dispatcher/graph/translation.hpp"

#include <fmt/format.h>

#include <map>

#include "interfaces/graph/layout.hpp"

namespace plait {
namespace {

using namespace ir;
using Loop = Instruction::Loop;

alignas(std::int64_t) constexpr std::array<std::byte, 8> zero_element{};

[[noreturn]] void refuse_without(const Operation& operation, std::string_view pass) {
  refuse(
      fmt::format("this {} cannot run as it is; it needs the pass {}", name_of(operation), pass));
}

/// One for each axis, with no strides yet.
std::vector<Loop> loops_over(const Form& form) {
  std::vector<Loop> loops;
  loops.reserve(form.shape.size());
  for (std::size_t axis = 0; axis < form.shape.size(); ++axis)
    loops.push_back({form.shape[axis], form.extent(axis)});
  return loops;
}

class Translator {
 public:
  Translator(const Graph& graph, const MemoryMap& memory, const TileKernels& kernels,
             AddLocks& locks, std::vector<Instruction>& into)
      : graph_(graph), memory_(memory), kernels_(kernels), locks_(locks), into_(into) {}

  void add(std::span<const Operation> block) {
    for (const Operation& operation : block) {
      check_packed(operation);
      for (const TensorId input : operation.inputs) ++reads_[graph_.root_of(input)];
    }
    for (const Operation& operation : block) {
      add(operation);
      if (operation.kind != Kind::to_l0) packings_.clear();
    }
  }

 private:
  /// One of the latest instructions, with nothing but packings after it.
  struct Packing {
    StorageId from;
    StorageId to;
  };

  void add(const Operation& operation) {
    switch (operation.kind) {
      case Kind::map:
        return add_map(operation);
      case Kind::zero:
        return add_zero(operation);
      case Kind::reduce:
        return add_fold(operation);
      case Kind::gather:
        return add_gather(operation);
      case Kind::view:
      case Kind::copy_in:
      case Kind::assemble:
      case Kind::copy_out:
        return add_copy(operation);
      case Kind::to_l0:
        return add_packing(operation);
      case Kind::multiply:
      case Kind::multiply_add:
        return add_multiply(operation);
      case Kind::reduce_acc:
      case Kind::atomic_rmw:
        refuse_without(operation, "atomic_lowering");
      case Kind::matmul:
      case Kind::reshape:
      case Kind::transpose:
        refuse_without(operation, "expansion");
      default:
        refuse_without(operation, "lowering");
    }
  }

  /// L0A and L0B hold the kernels' own layout, which only they can write and read.
  void check_packed(const Operation& operation) const {
    const auto is_packed = [&](TensorId tensor) {
      return graph_.space_of(tensor) == Space::l0a || graph_.space_of(tensor) == Space::l0b;
    };
    const auto is_all = [&](TensorId tensor) {
      return graph_.is_whole(tensor) && !graph_.storage_of(tensor).alias;
    };
    if (operation.multiplies() && (graph_.space_of(operation.inputs[0]) != Space::l0a ||
                                   graph_.space_of(operation.inputs[1]) != Space::l0b ||
                                   operation.transposed[0] || operation.transposed[1]))
      refuse_without(operation, "memory_spaces");
    const bool reads_well = operation.multiplies()
                                ? std::ranges::all_of(operation.inputs, is_all)
                                : std::ranges::none_of(operation.inputs, is_packed);
    const bool writes_well = operation.kind == Kind::to_l0
                                 ? is_packed(operation.output()) && is_all(operation.output())
                                 : !is_packed(operation.output());
    if (!reads_well || !writes_well)
      refuse(
          fmt::format("a {} breaks the rule that to_l0 writes all of a storage in L0A or L0B, and "
                      "multiply reads all of it",
                      name_of(operation)));
  }

  /// Its axes match the last loops, and one of extent 1 repeats.
  void attach(Instruction& instruction, std::size_t operand, TensorId tensor,
              const Box& box) const {
    const Alias layout = layout_of(graph_, graph_.tensors[tensor].storage, box.offset);
    place(instruction, operand, layout.root, layout.offset);
    for (std::size_t axis = 0; axis < box.shape.size(); ++axis)
      instruction.loops.end()[static_cast<std::ptrdiff_t>(axis) - std::ssize(box.shape)]
          .strides[operand] = box.shape[axis] == 1 ? 0 : layout.strides[axis];
  }
  void attach(Instruction& instruction, std::size_t operand, TensorId tensor) const {
    attach(instruction, operand, tensor,
           {graph_.tensors[tensor].offset, graph_.tensors[tensor].shape});
  }
  void place(Instruction& instruction, std::size_t operand, StorageId root,
             std::int64_t elements) const {
    Instruction::Place& where = instruction.places[operand] = memory_.places[root];
    where.offset += elements * static_cast<std::int64_t>(size_of(where.type));
  }

  void finish(Instruction instruction, std::size_t kept_loops = 0) {
    simplify_loops(instruction.loops, kept_loops);
    into_.push_back(std::move(instruction));
  }

  [[nodiscard]] TileKernel copier(DataType from, DataType to) const {
    return kernels_.map(Elementwise::cast, from, to);
  }

  void add_map(const Operation& map) {
    Instruction instruction{.kernel = kernels_.map(map.function, graph_.type_of(map.inputs.back()),
                                                   graph_.type_of(map.output())),
                            .loops = loops_over(graph_.form_of(map.output()))};
    attach(instruction, 0, map.output());
    for (std::size_t i = 0; i < map.inputs.size(); ++i) attach(instruction, i + 1, map.inputs[i]);
    finish(std::move(instruction));
  }

  void add_zero(const Operation& zero) {
    const DataType type = graph_.type_of(zero.output());
    Instruction instruction{.kernel = copier(type, type),
                            .loops = loops_over(graph_.form_of(zero.output()))};
    attach(instruction, 0, zero.output());
    instruction.places[1] = {MemoryMap::absolute, type,
                             reinterpret_cast<std::intptr_t>(zero_element.data())};
    finish(std::move(instruction));
  }

  void add_fold(const Operation& reduce) {
    if (!reduce.keep_axes || reduce.axes.size() != 1) refuse_without(reduce, "lowering");
    Instruction instruction{
        .kernel = kernels_.fold(reduce.function, graph_.type_of(reduce.output())),
        .loops = loops_over(graph_.form_of(reduce.inputs[0])),
        .folds = true};
    attach(instruction, 0, reduce.output());
    attach(instruction, 1, reduce.inputs[0]);
    const auto folded = instruction.loops.begin() + reduce.axes[0];
    std::rotate(folded, folded + 1, instruction.loops.end());
    finish(std::move(instruction), 1);
  }

  void add_gather(const Operation& gather) {
    const DataType type = graph_.type_of(gather.output());
    const Alias table = layout_of(graph_, gather.inputs[0]);
    Instruction instruction{
        .kernel = copier(type, type),
        .loops = loops_over(graph_.form_of(gather.output())),
        .gather = {{graph_.tensors[gather.inputs[0]].shape[0], table.strides[0]}}};
    Loop columns = instruction.loops.back();
    instruction.loops.pop_back();
    attach(instruction, 2, gather.inputs[1]);
    columns.strides[1] = table.strides[1];
    instruction.loops.push_back(columns);
    attach(instruction, 0, gather.output());
    place(instruction, 1, table.root, table.offset);
    finish(std::move(instruction), 1);
  }

  void add_copy(const Operation& copy) {
    const TensorId from = copy.inputs[0];
    const TensorId to = copy.output();
    const std::array boxes{box_written(graph_, copy), box_read(graph_, copy, 0)};
    Instruction instruction{.kernel = copier(graph_.type_of(from), graph_.type_of(to)),
                            .loops = loops_over(copied_form(graph_, copy))};
    attach(instruction, 0, to, boxes[0]);
    attach(instruction, 1, from, boxes[1]);
    const bool has_nz = graph_.storage_of(from).nz || graph_.storage_of(to).nz;
    if (has_nz != copy.is_nz.value_or(false)) {
      if (has_nz) refuse_without(copy, "cube_attributes");
      refuse("a copy is marked NZ, but its tensor is not in that layout");
    }
    if (has_nz)
      return add_nz_copies(instruction, copy.views() ? 1 : 0,
                           graph_.root_of(copy.views() ? from : to), boxes[copy.views() ? 1 : 0]);
    if (copy.atomic) {
      instruction.kernel = kernels_.map(Elementwise::add, graph_.type_of(to), graph_.type_of(to));
      instruction.lock = &locks_[graph_.root_of(to) % locks_.size()];
      attach(instruction, 1, to, boxes[0]);
      attach(instruction, 2, from, boxes[1]);
    }
    finish(std::move(instruction));
  }

  /// One for each block of columns, within which the NZ operand has plain strides.
  void add_nz_copies(const Instruction& whole, std::size_t nz_operand, StorageId storage,
                     const Box& box) {
    const std::int64_t width = nz_columns(graph_.storages[storage].type);
    Shape strides = row_major_strides(stored_shape(graph_.storages[storage]));
    strides.erase(strides.end() - 3);
    for (std::int64_t done = 0; done < box.shape.back();) {
      Shape at = box.offset;
      at.back() += done;
      Instruction part = whole;
      place(part, nz_operand, storage, nz_offset(graph_.storages[storage], at));
      for (std::size_t axis = 0; axis < strides.size(); ++axis)
        part.loops[axis].strides[nz_operand] = strides[axis];
      Loop& columns = part.loops.back();
      Instruction::Place& plain = part.places[1 - nz_operand];
      plain.offset +=
          done * columns.strides[1 - nz_operand] * static_cast<std::int64_t>(size_of(plain.type));
      columns.full = std::min(width - (at.back() % width), box.shape.back() - done);
      columns.valid.shift -= done;
      done += columns.full;
      finish(std::move(part));
    }
  }

  void add_packing(const Operation& packing) {
    const TensorId from = packing.inputs[0];
    const bool is_left = graph_.space_of(packing.output()) == Space::l0a;
    const MatmulKernels& matmul = kernels_.matmul(graph_.type_of(from));
    Instruction instruction{.kernel = is_left ? matmul.pack_left : matmul.pack_right,
                            .loops = loops_over(graph_.form_of(packing.output()))};
    attach(instruction, 1, from);
    Loop& rows = instruction.loops.end()[-2];
    if (packing.transposed[0]) std::swap(rows.strides, instruction.loops.back().strides);
    place(instruction, 0, graph_.root_of(packing.output()), 0);
    finish(std::move(instruction), 2);
    packings_.push_back({graph_.root_of(from), graph_.root_of(packing.output())});
  }

  /// Has the product read this operand where its packing would, if the kernels prefer that. A
  /// source in scratch, or one whose slot the sums take over, may be gone by then.
  void skip_packing(Instruction& product, std::size_t operand, const Operation& multiply,
                    const MatmulKernels& matmul) {
    const StorageId packed = graph_.root_of(multiply.inputs[operand - 1]);
    const auto found = std::ranges::find(packings_, packed, &Packing::to);
    if (found == packings_.end() || reads_[packed] != 1 ||
        std::ranges::count(packings_, packed, &Packing::to) != 1)
      return;
    const auto packing = into_.end() - (packings_.end() - found);
    const Instruction::Place& source = memory_.places[found->from];
    const Instruction::Place& sums = memory_.places[graph_.root_of(multiply.output())];
    const std::int64_t row_stride = packing->loops.end()[-2].strides[1];
    Loop& columns = product.loops.back();
    if (source.base == MemoryMap::scratch ||
        (source.base == sums.base && source.offset == sums.offset) ||
        packing->loops.back().strides[1] != 1)
      return;
    if (operand == 1
            ? !matmul.reads_left_in_place()
            : !columns.is_fixed() || !matmul.reads_right_in_place(row_stride, columns.full))
      return;
    product.places[operand] = packing->places[1];
    (operand == 1 ? product.loops.end()[-2] : product.depth).strides[operand] = row_stride;
    (operand == 1 ? product.depth : columns).strides[operand] = 1;
    into_.erase(packing);
    packings_.erase(found);
  }

  void add_multiply(const Operation& multiply) {
    const Form left = graph_.form_of(multiply.inputs[0]);
    const TensorId sums = multiply.output();
    if (graph_.type_of(sums) != accumulator_for(left.type))
      refuse_without(multiply, "cube_attributes");
    if (!has_unit_stride(graph_, sums))
      refuse("a multiply's sums must lie side by side in each row");
    const MatmulKernels& matmul = kernels_.matmul(left.type);
    Instruction instruction{
        .kernel = multiply.kind == Kind::multiply ? matmul.multiply : matmul.multiply_add,
        .loops = loops_over(graph_.form_of(sums)),
        .depth = loops_over(left).back(),
        .accumulates = multiply.kind == Kind::multiply_add};
    attach(instruction, 0, sums);
    instruction.loops.back().strides[0] = 1;
    place(instruction, 1, graph_.root_of(multiply.inputs[0]), 0);
    place(instruction, 2, graph_.root_of(multiply.inputs[1]), 0);
    for (const std::size_t operand : {1, 2}) skip_packing(instruction, operand, multiply, matmul);
    finish(std::move(instruction), 2);
  }

  const Graph& graph_;
  const MemoryMap& memory_;
  const TileKernels& kernels_;
  AddLocks& locks_;
  std::vector<Instruction>& into_;
  std::map<StorageId, int> reads_;
  std::vector<Packing> packings_;
};

}  // namespace

void translate(const Graph& graph, std::span<const Operation> block, const MemoryMap& memory,
               const TileKernels& kernels, AddLocks& locks, std::vector<Instruction>& into) {
  Translator(graph, memory, kernels, locks, into).add(block);
}

}  // namespace plait
