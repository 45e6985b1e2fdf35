#include "platform/devices/cpu/translation.hpp"

#include <map>
#include <numeric>
#include <set>

#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"
#include "platform/devices/cpu/along_axis.hpp"
#include "platform/devices/cpu/epilogues.hpp"
#include "platform/devices/cpu/kernels/cpu_tile_kernels.hpp"
#include "platform/devices/cpu/next_trip.hpp"
#include "platform/devices/cpu/pairs.hpp"
#include "platform/devices/cpu/plain_tiles.hpp"

namespace plait {
namespace {

using ir::Kind;
using ir::Operation;
using ir::TensorId;

class Translator {
 public:
  Translator(const ir::Kernel& kernel, ir::Formulas& formulas)
      : kernel_(kernel),
        graph_(*kernel.graph),
        formulas_(formulas),
        zero_(formulas.constant(0)),
        one_(formulas.constant(1)) {
    result_.work = result_.tile_bytes = zero_;
    for (std::uint32_t number = 0; const Operation& operation : kernel.body) {
      for (const TensorId input : operation.inputs) operand_numbers_.emplace(input, number++);
      for (const TensorId output : operation.outputs) operand_numbers_.emplace(output, number++);
    }
    lay_out_tiles();
  }

  Translation run() {
    for (const Operation& operation : kernel_.body) {
      if (const auto pair = pairs_.find(&operation); pair != pairs_.end())
        add_pair(*(&operation + 1), pair->second);
      add(operation);
    }
    for (Instruction& instruction : result_.instructions) flatten(instruction);
    return std::move(result_);
  }

 private:
  using Register = Instruction::Register;
  using Registers = std::vector<Register>;
  using Code = Instruction::Code;

  static constexpr std::int64_t most_work = std::int64_t{1} << 30U;
  static constexpr std::int64_t work_of_a_call = 256;

  struct OpenScope {
    /// A loop of one trip has none.
    std::optional<std::size_t> instruction;
    /// How often its body runs in one point, roughly.
    Register trips;
  };

  [[noreturn]] static void refuse_without(const Operation& operation, std::string_view pass) {
    ir::refuse(
        fmt::format("this {} cannot run as it is; it needs the pass {}", name_of(operation), pass));
  }

  Registers registers_of(const Sizes& sizes) {
    Registers places;
    for (const Size& size : sizes) places.push_back(formulas_.add(size));
    return places;
  }

  [[nodiscard]] bool is_at_most(Register count, Register most) const {
    return count == most || bounds_.contains({count, most});
  }

  Registers counts_of(const ir::Form& form) {
    Registers counts = registers_of(form.shape);
    for (std::size_t axis = 0; axis < counts.size(); ++axis) {
      if (!form.is_full(axis))
        counts[axis] = formulas_.min(formulas_.add(form.valid[axis]), counts[axis]);
      if (!form.is_full(axis) || !ir::at_least(form.shape[axis], 0))
        counts[axis] = formulas_.max(counts[axis], zero_);
      if (ir::at_least(form.shape[axis], 0))
        bounds_.emplace(counts[axis], formulas_.add(form.shape[axis]));
    }
    return counts;
  }

  /// Storages with one slot share their place. But a pair still reads its inputs when it writes.
  void lay_out_tiles() {
    std::set<ir::StorageId> apart;
    for (const auto& [first, pair] : pairs_) {
      const ir::StorageId result = graph_.root_of((first + 1)->output());
      for (const TensorId input : first->inputs) {
        const ir::Storage& read = graph_.storages[graph_.root_of(input)];
        if (read.space == graph_.storages[result].space &&
            read.slot == graph_.storages[result].slot && graph_.root_of(input) != result)
          apart.insert(result);
      }
    }
    std::map<std::pair<ir::Space, std::int64_t>, std::vector<ir::StorageId>> slots;
    for (const Operation& operation : kernel_.body) {
      for (const auto* operands : {&operation.inputs, &operation.outputs}) {
        for (const TensorId tensor : *operands) {
          const ir::StorageId root = graph_.root_of(tensor);
          const ir::Storage& storage = graph_.storages[root];
          if (storage.space != ir::Space::ddr && tile_places_.emplace(root, 0).second)
            slots[{storage.space, storage.slot >= 0 && !apart.contains(root)
                                      ? storage.slot
                                      : -1 - std::int64_t{root}}]
                .push_back(root);
        }
      }
    }
    for (const auto& [slot, storages] : slots) {
      Register bytes = zero_;
      for (const ir::StorageId id : storages) {
        tile_places_[id] = result_.tile_bytes;
        bytes = formulas_.max(bytes, formulas_.add(bytes_of(graph_.storages[id])));
      }
      // The spare line keeps tiles of a round size out of each other's cache sets.
      result_.tile_bytes = formulas_.sum(
          result_.tile_bytes, formulas_.round_up(formulas_.sum(bytes, formulas_.constant(64)), 64));
    }
  }

  Register capped_product(Register a, Register b) {
    const Register most = formulas_.constant(most_work);
    return formulas_.min(formulas_.multiply(a, formulas_.min(formulas_.max(b, zero_), most)), most);
  }

  void note_work(const Sizes& shape, std::int64_t discount = 1) {
    Register work = one_;
    for (const Size& extent : shape) work = capped_product(work, formulas_.add(extent));
    work = formulas_.sum(formulas_.quotient(work, formulas_.constant(discount)),
                         formulas_.constant(work_of_a_call));
    result_.work = formulas_.sum(result_.work,
                                 capped_product(open_.empty() ? one_ : open_.back().trips, work));
  }

  Instruction& begin(const Operation& operation, Code code, const Registers& counts,
                     std::size_t kept_loops = 0) {
    Instruction& instruction = result_.instructions.emplace_back(Instruction{
        .operation = static_cast<std::uint32_t>(&operation - kernel_.body.data()), .code = code});
    for (const Register count : counts)
      instruction.loops.push_back({count, {zero_, zero_, zero_, zero_}});
    instruction.kept_loops = kept_loops;
    return instruction;
  }

  /// Adds the next operand: `extents` elements from `offset` in the tensor's storage. Returns the
  /// strides of its axes.
  Registers place(Instruction& instruction, TensorId tensor, const Sizes& offset,
                  const Registers& extents) {
    const ir::Storage& storage = graph_.storage_of(tensor);
    ir::Alias layout = layout_of(graph_, graph_.tensors[tensor].storage, {});
    if (storage.nz) {
      layout.strides = ir::row_major_strides(stored_shape(storage));
      layout.strides.erase(layout.strides.end() - 3);
    }
    Registers strides = registers_of(layout.strides);
    Instruction::Check check{zero_, operand_numbers_.at(tensor), registers_of(offset), extents,
                             registers_of(storage.shape)};
    Register first = formulas_.add(layout.offset);
    for (std::size_t axis = 0; axis < offset.size(); ++axis) {
      if (!storage.nz || axis + 1 < offset.size())
        first = formulas_.multiply_add(check.offset[axis], strides[axis], first);
      if (!ir::at_least(offset[axis], 0))
        check.room = formulas_.min(check.room, check.offset[axis]);
      if (check.offset[axis] == zero_ && is_at_most(extents[axis], check.whole[axis])) continue;
      check.room = formulas_.min(
          check.room, formulas_.difference(check.whole[axis],
                                           formulas_.sum(check.offset[axis], extents[axis])));
    }
    if (check.room != zero_) instruction.checks.push_back(std::move(check));
    if (const ir::Storage& root = graph_.storages[layout.root]; root.rows || layout.is_window) {
      Register room =
          formulas_.difference(formulas_.add(ir::volume_of(buffer_shape(root)) - 1), first);
      for (std::size_t axis = 0; axis < offset.size(); ++axis)
        room =
            formulas_.multiply_add(formulas_.difference(one_, extents[axis]), strides[axis], room);
      instruction.checks.push_back({.room = formulas_.min(room, first),
                                    .operand = operand_numbers_.at(tensor),
                                    .extents = extents});
    }
    instruction.operands[instruction.operand_count++] = operand_at(layout.root, first);
    return strides;
  }

  Instruction::Operand operand_at(ir::StorageId root, Register element) {
    const DataType type = graph_.storages[root].type;
    const auto tile = tile_places_.find(root);
    const bool is_tile = tile != tile_places_.end();
    return {is_tile ? Instruction::scratch
                    : static_cast<std::uint32_t>(std::ranges::lower_bound(kernel_.arguments, root) -
                                                 kernel_.arguments.begin()),
            type,
            formulas_.multiply_add(element,
                                   formulas_.constant(static_cast<std::int64_t>(size_of(type))),
                                   is_tile ? tile->second : zero_)};
  }

  /// The same, where axis i of the box is walked by loop `loops[i]`; by default by the last loops.
  /// An axis of extent 1 repeats.
  void attach(Instruction& instruction, TensorId tensor, const ir::Box& box, Shape loops = {}) {
    while (loops.size() < box.shape.size())
      loops.push_back(std::ssize(instruction.loops) - std::ssize(box.shape) + std::ssize(loops));
    Registers extents;
    for (std::size_t axis = 0; axis < loops.size(); ++axis)
      extents.push_back(box.shape[axis] == 1 ? one_ : instruction.loops[loops[axis]].count);
    const Registers strides = place(instruction, tensor, box.offset, extents);
    for (std::size_t axis = 0; axis < loops.size(); ++axis) {
      if (box.shape[axis] != 1)
        instruction.loops[loops[axis]].strides[instruction.operand_count - 1] = strides[axis];
    }
  }
  void attach(Instruction& instruction, TensorId tensor, const Shape& loops = {}) {
    attach(instruction, tensor, {graph_.tensors[tensor].offset, graph_.tensors[tensor].shape},
           loops);
  }

  /// For an operation that writes each valid element of its output once.
  Instruction& begin_on_output(const Operation& operation, Code code, TileKernel kernel,
                               std::size_t kept_loops = 0) {
    const ir::Form form = graph_.form_of(operation.output());
    note_work(form.shape);
    Instruction& instruction = begin(operation, code, counts_of(form), kept_loops);
    instruction.kernel = kernel;
    attach(instruction, operation.output());
    return instruction;
  }

  [[nodiscard]] TileKernel mapper(Elementwise function, DataType from, TensorId to) const {
    const DataType type = graph_.type_of(to);
    return has_fast_tiles(from) && has_fast_tiles(type) ? kernels_.map(function, from, type)
                                                        : plain_tile_map(function);
  }
  [[nodiscard]] TileKernel copier(DataType from, TensorId to) const {
    return mapper(Elementwise::cast, from, to);
  }

  /// Most work on small tiles is one call, which then needs no look at its loops.
  void flatten(Instruction& instruction) const {
    if (instruction.code != Code::map && instruction.code != Code::zero &&
        instruction.code != Code::fold && instruction.code != Code::product &&
        instruction.code != Code::panel_product && instruction.code != Code::pair)
      return;
    std::vector<Instruction::Loop>& loops = instruction.loops;
    const auto kept = loops.end() - static_cast<std::ptrdiff_t>(instruction.kept_loops);
    loops.erase(std::remove_if(loops.begin(), kept,
                               [&](const Instruction::Loop& loop) { return loop.count == one_; }),
                kept);
    while (loops.size() < 2) loops.insert(loops.begin(), {one_, {zero_, zero_, zero_, zero_}});
    instruction.is_flat = loops.size() == 2;
  }

  void add(const Operation& operation) {
    if (operation.opens()) return open(operation);
    if (operation.views() || operation.assembles()) return add_copy(operation);
    if (operation.multiplies()) return add_product(operation);
    if (multiplies_panels(operation)) return add_panel_product(operation);
    if (operation.kind == Kind::to_l0 || (operation.rearranges() && operation.is_on_tiles()))
      return add_rearranging(operation);
    switch (operation.kind) {
      case Kind::end:
        if (const auto scope = open_.back().instruction)
          result_.instructions[*scope].body_end = result_.instructions.size();
        return open_.pop_back();
      case Kind::element:
        return add_element(operation);
      case Kind::check:
        begin(operation, Code::check, {}).numbers = {formulas_.add(operation.sizes[0]),
                                                     formulas_.add(operation.sizes[1])};
        return;
      case Kind::map:
        return add_map(operation);
      case Kind::zero:
        begin_on_output(operation, Code::zero,
                        copier(graph_.type_of(operation.output()), operation.output()));
        return;
      case Kind::iota:
        return add_iota(operation);
      case Kind::reduce:
        return add_fold(operation);
      case Kind::gather:
        return add_gather(operation);
      case Kind::running_sum:
      case Kind::top_indices:
      case Kind::gather_along:
        return add_along_axis(operation);
      case Kind::scatter_along:
        return add_scatter(operation);
      case Kind::reduce_acc:
      case Kind::atomic_rmw:
        refuse_without(operation, "atomic_lowering");
      default:
        refuse_without(operation,
                       operation.call || operation.is_on_tiles() ? "lowering" : "expansion");
    }
  }

  void open(const Operation& scope) {
    Register trips = open_.empty() ? one_ : open_.back().trips;
    if (scope.kind == Kind::loop && scope.sizes[0] == 1) {
      formulas_.declare_zero(scope.variable);
      return open_.push_back({std::nullopt, trips});
    }
    Instruction& instruction = begin(scope, Code::repeat, registers_of(scope.sizes));
    for (std::size_t i = 0; i < scope.variables(); ++i) {
      instruction.variables.push_back(formulas_.declare(scope.variable + i));
      trips = capped_product(trips, ir::has_variable(scope.sizes[i]) ? formulas_.constant(8)
                                                                     : instruction.loops[i].count);
    }
    open_.push_back({result_.instructions.size() - 1, trips});
    if (scope.kind == Kind::loop) look_ahead(scope);
  }

  void look_ahead(const Operation& loop) {
    const NextTrip next = next_trip_of(kernel_, loop, variables_);
    result_.instructions.back().looks_ahead = !next.windows.empty();
    for (const auto& [root, offset, variable] : next.peeks) {
      Instruction& peek = begin(loop, Code::peek, {});
      peek.operands[0] = operand_at(root, formulas_.add(offset));
      peek.numbers[0] = formulas_.add(
          Size::min(offset, ir::volume_of(buffer_shape(graph_.storages[root])) - 1 - offset));
      peek.variables = {formulas_.declare(variable)};
    }
    for (const auto& [root, offset, shape, strides] : next.windows) {
      Instruction& prefetch = begin(loop, Code::prefetch, registers_of(shape));
      prefetch.operands[0] = operand_at(root, formulas_.add(offset));
      for (std::size_t axis = 0; axis < strides.size(); ++axis)
        prefetch.loops[axis].strides[0] = formulas_.add(strides[axis]);
      prefetch.numbers[0] = formulas_.add(loop.sizes[0] - 1 - ir::index_numbered(loop.variable));
    }
  }

  void add_element(const Operation& element) {
    Instruction& instruction = begin(element, Code::element, {});
    const ir::Tensor& tensor = graph_.tensors[element.inputs[0]];
    place(instruction, element.inputs[0], tensor.offset, Registers(tensor.offset.size(), one_));
    instruction.variables = {formulas_.declare(element.variable)};
  }

  void add_map(const Operation& map) {
    Instruction& instruction = begin_on_output(
        map, Code::map, mapper(map.function, graph_.type_of(map.inputs.back()), map.output()));
    for (const TensorId input : map.inputs) attach(instruction, input);
  }

  void add_pair(const Operation& second, const Pair& pair) {
    Registers counts = counts_of(graph_.form_of(second.output()));
    if (second.kind == Kind::reduce)
      counts.back() = counts_of(graph_.form_of(second.inputs[0])).back();
    Instruction& instruction = begin(second, Code::pair, counts, 1);
    instruction.kernel = pair.loop;
    instruction.numbers = {formulas_.constant(pair.least_columns),
                           formulas_.constant(pair.most_columns)};
    attach(instruction, second.output());
    for (const TensorId input : pair.inputs) attach(instruction, input);
    if (!pair.written_next) return;
    const std::size_t checks = instruction.checks.size();
    attach(instruction, *pair.written_next);
    instruction.checks.resize(checks);  // A prefetch may go anywhere.
  }

  void add_iota(const Operation& iota) {
    const bool is_scalar = graph_.tensors[iota.output()].shape.empty();
    Instruction& instruction = begin_on_output(
        iota, Code::iota, copier(DataType::int64, iota.output()), is_scalar ? 0 : 1);
    instruction.numbers = {formulas_.add(iota.sizes[0]), formulas_.add(iota.sizes[1])};
    instruction.numbers[2] =
        formulas_.multiply_add(is_scalar ? zero_ : instruction.loops.back().count,
                               instruction.numbers[1], instruction.numbers[0]);
  }

  void add_rearranging(const Operation& operation) {
    const TensorId from = operation.inputs[0];
    Instruction& instruction =
        begin_on_output(operation, Code::map, copier(graph_.type_of(from), operation.output()));
    const auto rank = std::ssize(graph_.tensors[from].shape);
    Shape loops;
    if (operation.kind == Kind::reshape) {
      const auto layout = layout_in_input(graph_, operation);
      ir::require(layout.has_value(),
                  "a reshape in a kernel needs a tile with no gaps; load its input first");
      place(instruction, from, graph_.tensors[from].offset, counts_of(graph_.form_of(from)));
      for (std::size_t axis = 0; axis < instruction.loops.size(); ++axis)
        instruction.loops[axis].strides[1] = formulas_.add(layout->strides[axis]);
      return;
    }
    for (std::int64_t axis = 0; operation.kind != Kind::expand && axis < rank; ++axis)
      loops.push_back(operation.kind == Kind::to_l0
                          ? axis
                          : std::ranges::find(operation.axes, axis) - operation.axes.begin());
    attach(instruction, from,
           ir::swapped_if(operation.kind == Kind::to_l0 && operation.transposed[0], loops));
  }

  void add_fold(const Operation& reduce) {
    if (!reduce.keep_axes || reduce.axes.size() != 1) refuse_without(reduce, "lowering");
    const ir::Form form = graph_.form_of(reduce.inputs[0]);
    const std::int64_t axis = reduce.axes[0];
    note_work(form.shape);
    Registers counts = counts_of(graph_.form_of(reduce.output()));
    counts[axis] = counts_of(form)[axis];
    Instruction& instruction = begin(reduce, Code::fold, counts, 1);
    instruction.kernel = has_fast_tiles(form.type) ? kernels_.fold(reduce.function, form.type)
                                                   : plain_tile_fold(reduce.function);
    attach(instruction, reduce.output());
    const Registers strides =
        place(instruction, reduce.inputs[0], graph_.tensors[reduce.inputs[0]].offset, counts);
    for (std::size_t i = 0; i < strides.size(); ++i) instruction.loops[i].strides[1] = strides[i];
    std::rotate(instruction.loops.begin() + axis, instruction.loops.begin() + axis + 1,
                instruction.loops.end());
  }

  void add_gather(const Operation& gather) {
    const ir::Tensor& table = graph_.tensors[gather.inputs[0]];
    Instruction& instruction = begin_on_output(
        gather, Code::gather, copier(graph_.type_of(gather.inputs[0]), gather.output()), 1);
    const Register rows = counts_of(graph_.form_of(gather.inputs[0]))[0];
    const Registers strides =
        place(instruction, gather.inputs[0], table.offset, {rows, instruction.loops.back().count});
    instruction.loops.back().strides[1] = strides[1];
    instruction.numbers = {rows, strides[0]};
    Shape loops(instruction.loops.size() - 1);
    std::iota(loops.begin(), loops.end(), 0);
    attach(instruction, gather.inputs[1], loops);
  }

  /// Adds the operand whose axis no loop walks.
  void attach_lines(Instruction& instruction, TensorId tensor, std::size_t along) {
    const ir::Form form = graph_.form_of(tensor);
    Registers extents;
    for (std::size_t axis = 0; axis < form.shape.size(); ++axis)
      extents.push_back(form.shape[axis] == 1 ? one_ : instruction.loops[axis].count);
    extents[along] = counts_of(form)[along];
    const Registers strides = place(instruction, tensor, graph_.tensors[tensor].offset, extents);
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (axis != along && form.shape[axis] != 1)
        instruction.loops[axis].strides[instruction.operand_count - 1] = strides[axis];
    }
    instruction.numbers = {extents[along], strides[along]};
  }

  void add_along_axis(const Operation& operation) {
    const std::int64_t axis = operation.axes[0];
    const bool sums = operation.kind == Kind::running_sum;
    const bool gathers = operation.kind == Kind::gather_along;
    Instruction& instruction = begin_on_output(operation, sums ? Code::map : Code::along_axis,
                                               sum_running, gathers ? 0 : 1);
    sums ? attach(instruction, operation.inputs[0])
         : attach_lines(instruction, operation.inputs[0], axis);
    if (gathers) return attach(instruction, operation.inputs[1]);
    note_work(graph_.tensors[operation.inputs[0]].shape);
    std::rotate(instruction.loops.begin() + axis, instruction.loops.begin() + axis + 1,
                instruction.loops.end());
  }

  void add_scatter(const Operation& scatter) {
    const TensorId from = scatter.inputs[0];
    const TensorId to = scatter.output();
    attach(begin_on_output(scatter, Code::map, copier(graph_.type_of(from), to)), from);
    const std::size_t along = scatter.axes[0];
    Registers counts = counts_of(graph_.form_of(scatter.inputs[1]));
    const Registers lines = counts_of(graph_.form_of(to));
    const Registers values = counts_of(graph_.form_of(scatter.inputs[2]));
    for (std::size_t axis = 0; axis < counts.size(); ++axis) {
      if (axis != along) counts[axis] = formulas_.min(counts[axis], lines[axis]);
      if (!values.empty()) counts[axis] = formulas_.min(counts[axis], values[axis]);
    }
    note_work(graph_.tensors[scatter.inputs[1]].shape);
    Instruction& instruction = begin(scatter, Code::along_axis, counts);
    attach_lines(instruction, to, along);
    attach(instruction, scatter.inputs[2]);
    attach(instruction, scatter.inputs[1]);
  }

  void add_copy(const Operation& copy) {
    const TensorId from = copy.inputs[0];
    const TensorId to = copy.output();
    const std::array boxes{box_written(graph_, copy), box_read(graph_, copy, 0)};
    const bool has_nz = graph_.storage_of(from).nz || graph_.storage_of(to).nz;
    if (has_nz != copy.is_nz.value_or(false)) {
      if (has_nz) refuse_without(copy, "cube_attributes");
      ir::refuse("a copy is marked NZ, but its tensor is not in that layout");
    }
    note_work(boxes[0].shape);
    const Code code = has_nz ? (copy.views() ? Code::copy_from_nz : Code::copy_to_nz)
                             : (copy.atomic ? Code::add_atomically : Code::map);
    Instruction& instruction =
        begin(copy, code, counts_of(copied_form(graph_, copy)), has_nz ? 2 : 0);
    instruction.kernel =
        mapper(copy.atomic ? Elementwise::add : Elementwise::cast, graph_.type_of(from), to);
    attach(instruction, to, boxes[0]);
    attach(instruction, from, boxes[1]);
    if (!has_nz) return;
    const Sizes strides =
        ir::row_major_strides(stored_shape(graph_.storage_of(copy.views() ? from : to)));
    instruction.numbers = {formulas_.add(boxes[copy.views() ? 1 : 0].offset.back()),
                           formulas_.add(strides.end()[-3])};
  }

  void add_product(const Operation& multiply) {
    const TensorId sums = multiply.output();
    const std::array forms{graph_.form_of(multiply.inputs[0]), graph_.form_of(multiply.inputs[1])};
    if (graph_.type_of(sums) != ir::accumulator_for(forms[0].type))
      refuse_without(multiply, "cube_attributes");
    if (!has_unit_stride(graph_, sums))
      ir::refuse("a multiply's sums must lie side by side in each row");
    const std::array depth_axes{forms[0].shape.size() - (multiply.transposed[0] ? 2 : 1),
                                forms[1].shape.size() - (multiply.transposed[1] ? 1 : 2)};
    Sizes bounds = graph_.tensors[sums].shape;
    bounds.push_back(forms[0].shape[depth_axes[0]]);
    note_work(bounds, 8);
    Instruction& instruction = begin(multiply, Code::product, counts_of(graph_.form_of(sums)), 2);
    instruction.matmul = &kernels_.matmul(forms[0].type);
    attach(instruction, sums);
    const Register depth =
        formulas_.min(counts_of(forms[0])[depth_axes[0]], counts_of(forms[1])[depth_axes[1]]);
    instruction.numbers[0] = depth;
    instruction.numbers[3] = multiply.kind == Kind::multiply ? zero_
                             : multiply.sizes.empty()        ? one_
                                                             : formulas_.add(multiply.sizes[0]);
    // For a moment, the depth is a loop of its own.
    const auto rank = std::ssize(instruction.loops);
    instruction.loops.push_back({depth, {zero_, zero_, zero_, zero_}});
    for (std::size_t side = 0; side < 2; ++side) {
      Shape loops(forms[side].shape.size());
      std::iota(loops.begin(), loops.end(), rank - std::ssize(loops));
      loops.end()[side == 0 ? -1 : -2] = rank;
      attach(instruction, multiply.inputs[side], ir::swapped_if(multiply.transposed[side], loops));
      instruction.numbers[side + 1] = instruction.loops.back().strides[side + 1];
      // With no depth, nothing of an operand is read.
      for (Instruction::Check& check : instruction.checks) {
        if (check.operand == operand_numbers_.at(multiply.inputs[side]) &&
            check.extents.size() == loops.size())
          check.extents[depth_axes[side]] = depth;
      }
    }
    instruction.loops.pop_back();
    result_.products.push_back({instruction.matmul, formulas_.add(bounds.end()[-3]),
                                formulas_.add(bounds.back()), formulas_.add(bounds.end()[-2])});
  }

  void add_panel_product(const Operation& product) {
    if (!product.is_on_tiles()) refuse_without(product, "expansion");
    const TensorId sums = product.output();
    const TensorId left = product.inputs[0];
    ir::require(has_unit_stride(graph_, sums),
                "a multiply's sums must lie side by side in each row");
    Sizes bounds = graph_.tensors[sums].shape;
    Registers counts = counts_of(graph_.form_of(sums));
    Registers extents = counts_of(graph_.form_of(left));
    const Register depth = extents.back();
    result_.products.push_back(
        {nullptr, formulas_.add(bounds.end()[-2]), depth, zero_, panel_format_of(graph_, product)});
    // Even one row has to read all the weights.
    bounds.end()[-2] = bounds.end()[-2] + 7;
    bounds.push_back(graph_.tensors[left].shape.back());
    note_work(bounds, 16);
    Instruction& instruction = begin(product, Code::panel_product, counts, 2);
    instruction.epilogue_length = epilogue_length(kernel_, product);
    for (std::size_t i = 1; i <= instruction.epilogue_length; ++i) pairs_.erase(&product + i);
    attach(instruction, sums);
    const Register columns = std::exchange(counts.back(), depth);
    const Registers strides = place(instruction, left, graph_.tensors[left].offset, counts);
    for (std::size_t axis = 0; axis + 1 < strides.size(); ++axis)
      instruction.loops[axis].strides[1] = strides[axis];
    instruction.numbers = {
        depth, strides.back(),
        formulas_.constant(static_cast<std::int64_t>(result_.products.back().format)), columns};
    Instruction::Loop& panels = instruction.loops.back();
    panels.count = formulas_.quotient(formulas_.round_up(columns, ir::panel_width),
                                      formulas_.constant(ir::panel_width));
    for (const TensorId packed : std::span(product.inputs).subspan(1)) {
      const ir::Tensor& tensor = graph_.tensors[packed];
      ir::require(has_dense_panels(graph_, packed),
                  "the panels of a packed weight must have no gaps");
      extents = registers_of(tensor.shape);
      extents[0] = panels.count;
      const Register stride = place(instruction, packed, tensor.offset, extents)[0];
      panels.strides[instruction.operand_count - 1] = stride;
    }
  }

  const ir::Kernel& kernel_;
  const ir::Graph& graph_;
  const TileKernels& kernels_ = cpu_tile_kernels();
  std::map<const Operation*, Pair> pairs_ = find_pairs(kernel_);
  ir::Formulas& formulas_;
  Register zero_;
  Register one_;
  std::uint32_t variables_ = graph_.variables;
  std::map<TensorId, std::uint32_t> operand_numbers_;
  std::map<ir::StorageId, Register> tile_places_;
  /// Counts, each with an extent that it never exceeds.
  std::set<std::pair<Register, Register>> bounds_;
  std::vector<OpenScope> open_;
  Translation result_;
};

}  // namespace

Translation translate(const ir::Kernel& kernel, ir::Formulas& formulas) {
  return Translator(kernel, formulas).run();
}

}  // namespace plait
