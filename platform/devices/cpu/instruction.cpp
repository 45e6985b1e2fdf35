#include "platform/devices/cpu/instruction.hpp"

#include "interfaces/graph/kernel.hpp"
#include "interfaces/graph/layout.hpp"
#include "platform/devices/cpu/add_locks.hpp"
#include "platform/devices/cpu/along_axis.hpp"
#include "platform/devices/cpu/kernels/tiles/matrix.hpp"
#include "platform/devices/cpu/kernels/tiles/packed.hpp"
#include "platform/devices/cpu/product.hpp"

namespace plait {
namespace {

using Code = Instruction::Code;

alignas(std::int64_t) constexpr std::array<std::byte, 8> zero_element{};

[[gnu::cold]] void refuse_unless_empty(const Instruction& instruction,
                                       const Instruction::Check& check, const KernelFrame& frame) {
  const auto values = [&](const std::vector<Instruction::Register>& places) {
    Shape numbers;
    for (const Instruction::Register place : places) numbers.push_back(frame.registers[place]);
    return numbers;
  };
  const auto is_empty = [&](Instruction::Register place) { return frame.registers[place] == 0; };
  if (std::ranges::any_of(check.extents, is_empty)) return;
  std::vector<ir::TensorId> operands;
  for (const ir::Operation& operation : frame.kernel.body) {
    operands.insert(operands.end(), operation.inputs.begin(), operation.inputs.end());
    operands.insert(operands.end(), operation.outputs.begin(), operation.outputs.end());
  }
  const ir::Operation& operation = frame.kernel.body[instruction.operation];
  if (check.whole.empty())
    ir::refuse_beyond_batch(*frame.kernel.graph, operation, operands[check.operand]);
  ir::refuse_window(*frame.kernel.graph, operation, operands[check.operand], values(check.offset),
                    values(check.extents), values(check.whole));
}

std::uintptr_t address_in(const KernelFrame& frame, const Instruction::Operand& operand) {
  const std::byte* base =
      operand.base == Instruction::scratch ? frame.tiles : frame.buffers[operand.base];
  return reinterpret_cast<std::uintptr_t>(base) + frame.registers[operand.offset];
}

void check_windows(const Instruction& instruction, const KernelFrame& frame) {
  for (const Instruction::Check& check : instruction.checks) {
    if (frame.registers[check.room] < 0) refuse_unless_empty(instruction, check, frame);
  }
}

void read_element(const Instruction& element, const KernelFrame& frame) {
  check_windows(element, frame);
  const Instruction::Operand& operand = element.operands[0];
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* place = reinterpret_cast<const std::byte*>(address_in(frame, operand));
  const bool is_inside = element.code == Code::element || frame.registers[element.numbers[0]] >= 0;
  frame.registers[element.variables[0].place] = is_inside ? load(place, operand.type).whole : 0;
  frame.formulas.compute(element.variables[0].level, frame.registers);
}

void add_runs(const Instruction& prefetch, std::size_t depth, std::uintptr_t first,
              const KernelFrame& frame) {
  const Instruction::Loop& loop = prefetch.loops[depth];
  const std::int64_t count = frame.registers[loop.count];
  const std::size_t bytes = size_of(prefetch.operands[0].type);
  if (depth + 1 == prefetch.loops.size())
    return frame.prefetcher->add(first, count * static_cast<std::int64_t>(bytes));
  for (std::int64_t i = 0; i < count; ++i)
    add_runs(prefetch, depth + 1, first + (bytes * i * frame.registers[loop.strides[0]]), frame);
}

/// One run of an instruction that works on tiles.
class Walk {
 public:
  Walk(const Instruction& instruction, const KernelFrame& frame)
      : instruction_(instruction), frame_(frame) {}

  void run() {
    if (instruction_.is_flat && run_flat()) return;
    if (!find_loops()) return;
    check_windows(instruction_, frame_);
    Addresses addresses{};
    for (std::size_t i = 0; i < instruction_.operand_count; ++i)
      addresses[i] = address_in(frame_, instruction_.operands[i]);
    go(0, addresses);
  }

 private:
  // Integers, because an operand that is absent or empty has strides, but no address.
  using Addresses = std::array<std::uintptr_t, Instruction::most_operands>;

  struct Loop {
    std::int64_t count;
    std::array<std::int64_t, Instruction::most_operands> strides;
  };

  /// The kernel's rows and columns, and one for a batch of products.
  static constexpr std::size_t spare_loops = 3;

  [[nodiscard]] std::int64_t number(std::size_t index) const {
    return ir::Formulas::checked(frame_.registers[instruction_.numbers[index]]);
  }

  /// Clearing a new one would take as long as a small tile's work.
  template <class MatrixOf>
  TileCall& fill_call(std::int64_t rows, std::int64_t columns, MatrixOf operand) const {
    TileCall& call = frame_.call;
    call.rows = rows;
    call.columns = columns;
    call.output = operand(0);
    for (std::size_t i = 1; i < instruction_.operand_count; ++i) call.inputs[i - 1] = operand(i);
    return call;
  }

  /// False if it is empty.
  [[nodiscard]] bool run_flat() const {
    const std::int64_t* registers = frame_.registers;
    const Instruction::Loop& rows = instruction_.loops[0];
    const Instruction::Loop& columns = instruction_.loops[1];
    if (registers[rows.count] <= 0 || registers[columns.count] <= 0) return false;
    check_windows(instruction_, frame_);
    const auto matrix = [&](std::size_t i) -> Matrix {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return {reinterpret_cast<std::byte*>(address_in(frame_, instruction_.operands[i])),
              registers[rows.strides[i]], registers[columns.strides[i]],
              instruction_.operands[i].type};
    };
    TileCall& call = fill_call(registers[rows.count], registers[columns.count], matrix);
    if (instruction_.code != Code::zero && instruction_.code != Code::product &&
        instruction_.code != Code::panel_product) {
      instruction_.kernel(call);
    } else {
      work_on(call, {1, {}});
    }
    return true;
  }

  /// Drops and merges loops where the strides allow. False if there is nothing to do.
  bool find_loops() {
    end_ = spare_loops;
    for (std::size_t left = instruction_.loops.size();
         const Instruction::Loop& given : instruction_.loops) {
      const bool is_kept = left-- <= instruction_.kept_loops;
      const std::int64_t count = ir::Formulas::checked(frame_.registers[given.count]);
      if (count <= 0 && (instruction_.code != Code::fold || left > 0)) return false;
      if (count == 1 && !is_kept) continue;
      const bool merges =
          !is_kept && end_ > spare_loops && can_swallow(loops_[end_ - 1], given, count);
      Loop& loop = loops_[merges ? end_ - 1 : end_++];
      loop.count = merges ? loop.count * count : count;
      for (std::size_t i = 0; i < loop.strides.size(); ++i)
        loop.strides[i] = frame_.registers[given.strides[i]];
    }
    if (end_ < 2 * spare_loops) loops_[2] = {1, {}};
    if (end_ < (2 * spare_loops) - 1) loops_[1] = loops_[0] = loops_[2];
    return true;
  }

  [[nodiscard]] bool can_swallow(const Loop& outer, const Instruction::Loop& inner,
                                 std::int64_t count) const {
    for (std::size_t i = 0; i < instruction_.operand_count; ++i) {
      if (outer.strides[i] != frame_.registers[inner.strides[i]] * count) return false;
    }
    return true;
  }

  void go(std::size_t depth, const Addresses& first) {
    const Code code = instruction_.code;
    const std::size_t in_call = code == Code::product                        ? 3
                                : code == Code::gather || code == Code::iota ? 1
                                                                             : 2;
    if (spare_loops + depth + in_call >= end_) return call(first);
    Addresses addresses = first;
    const Loop& loop = loops_[spare_loops + depth];
    for (std::int64_t left = loop.count; left > 0; --left) {
      go(depth + 1, addresses);
      for (std::size_t i = 0; i < instruction_.operand_count; ++i)
        addresses[i] += loop.strides[i] * size_of(instruction_.operands[i].type);
    }
  }

  void call(const Addresses& addresses) const {
    const Loop& rows = loops_[end_ - 2];
    const Loop& columns = loops_[end_ - 1];
    const auto matrix = [&](std::size_t i) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      return Matrix{reinterpret_cast<std::byte*>(addresses[i]), rows.strides[i], columns.strides[i],
                    instruction_.operands[i].type};
    };
    TileCall& call = fill_call(rows.count, columns.count, matrix);
    work_on(call, loops_[end_ - 3]);
  }

  void work_on(TileCall& call, const Loop& batch) const {
    switch (instruction_.code) {
      case Code::product:
        return multiply_batch(call, batch);
      case Code::panel_product:
        return multiply_by_panels(call);
      case Code::gather:
        return copy_row(call);
      case Code::along_axis:
        return work_along_axis(call);
      case Code::iota:
        return count_up(call);
      case Code::copy_from_nz:
      case Code::copy_to_nz:
        return copy_nz(call);
      case Code::zero:
        call.inputs[0] = {const_cast<std::byte*>(zero_element.data()), 0, 0, call.output.type};
        break;
      case Code::add_atomically:
        if (instruction_.operands[0].base != Instruction::scratch)
          return frame_.locks.add(call, instruction_.kernel);
        call.inputs = {call.output, call.inputs[0]};
        break;
      default:
        break;
    }
    instruction_.kernel(call);
  }

  void multiply_batch(TileCall& call, const Loop& batch) const {
    call.depth = number(0);
    call.prefetcher = frame_.prefetcher;
    call.output.column_stride = 1;
    call.inputs[0].column_stride = call.depth == 1 ? 1 : number(1);
    call.inputs[1].row_stride = number(2);
    multiply(
        *instruction_.matmul,
        {call, number(3) > 0, batch.count, {batch.strides[0], batch.strides[1], batch.strides[2]}},
        frame_.packing);
  }

  void multiply_by_panels(TileCall& call) const {
    call.depth = number(0);
    call.columns = number(3);
    call.output.column_stride = 1;
    call.inputs[0].column_stride = number(1);
    for (Matrix& packed : std::span(call.inputs).subspan(1)) packed = transposed(packed);
    const PanelEpilogue epilogue = read_epilogue();
    multiply_panels(panel_multipliers().front(), static_cast<ir::PanelFormat>(number(2)), call,
                    frame_.packing, instruction_.epilogue_length > 0 ? &epilogue : nullptr);
  }

  [[nodiscard]] PanelEpilogue read_epilogue() const {
    PanelEpilogue epilogue;
    const Instruction::Operand* sums = instruction_.operands.data();
    Matrix* addend = epilogue.addends.data();
    for (const Instruction& map : std::span(&instruction_ + 1, instruction_.epilogue_length)) {
      const auto matrix = [&](std::size_t i) -> Matrix {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        return {reinterpret_cast<std::byte*>(address_in(frame_, map.operands[i])),
                frame_.registers[map.loops[0].strides[i]], 1};
      };
      check_windows(map, frame_);
      epilogue.result = matrix(0);
      epilogue.rectifies = map.operand_count == 2;
      if (!epilogue.rectifies) *addend++ = matrix(map.operands[1] == *sums ? 2 : 1);
      sums = map.operands.data();
    }
    return epilogue;
  }

  void copy_row(TileCall call) const {
    const std::int64_t index = load(call.inputs[1].data, call.inputs[1].type).whole;
    if (index < 0 || index >= number(0))
      ir::refuse_overreach(*frame_.kernel.graph, frame_.kernel.body[instruction_.operation],
                           {index, 0, number(0)});
    call.rows = 1;
    call.inputs[0].data += index * number(1) * bytes_of(call.inputs[0].type);
    instruction_.kernel(call);
  }

  void work_along_axis(const TileCall& call) const {
    const ir::Operation& operation = frame_.kernel.body[instruction_.operation];
    const Line line{number(0), number(1)};
    const bool flag = !operation.sizes.empty() && operation.sizes[0].value() != 0;
    const bool selects = operation.kind == ir::Kind::top_indices;
    if (selects && call.columns <= line.extent) return find_top_indices(call, line, flag);
    const std::optional<std::int64_t> outside = selects ? call.columns
                                                : operation.kind == ir::Kind::gather_along
                                                    ? gather_along(call, line)
                                                    : scatter_along(call, line, flag);
    if (outside)
      ir::refuse_overreach(*frame_.kernel.graph, operation,
                           {*outside, operation.axes[0], line.extent, selects});
  }

  void count_up(const TileCall& call) const {
    static_cast<void>(number(2));
    const std::int64_t first = number(0);
    const std::int64_t step = number(1);
    std::array<std::int64_t, 256> numbers;
    const Matrix from{reinterpret_cast<std::byte*>(numbers.data()), 0, 1, DataType::int64};
    for (std::int64_t done = 0; done < call.columns; done += std::ssize(numbers)) {
      const std::int64_t count = std::min(std::ssize(numbers), call.columns - done);
      for (std::int64_t i = 0; i < count; ++i) numbers[i] = first + ((done + i) * step);
      instruction_.kernel({1, count, 0, part_from(call.output, 0, done), {from}});
    }
  }

  /// A call for each block of columns, within which the NZ operand has plain strides.
  void copy_nz(const TileCall& whole) const {
    for (std::int64_t done = 0; done < whole.columns;) {
      TileCall call = whole;
      const bool writes_nz = instruction_.code == Code::copy_to_nz;
      Matrix& nz = writes_nz ? call.output : call.inputs[0];
      Matrix& plain = writes_nz ? call.inputs[0] : call.output;
      const std::int64_t width = ir::nz_columns(nz.type);
      const std::int64_t column = number(0) + done;
      nz.data += ((column / width * number(1)) + (column % width)) * bytes_of(nz.type);
      plain = part_from(plain, 0, done);
      call.columns = std::min(width - (column % width), whole.columns - done);
      instruction_.kernel(call);
      done += call.columns;
    }
  }

  const Instruction& instruction_;
  const KernelFrame& frame_;
  std::array<Loop, spare_loops + ir::most_axes> loops_;
  std::size_t end_ = 0;
};

void repeat_body(std::span<const Instruction> all, std::size_t at, std::size_t axis,
                 const KernelFrame& frame) {
  const Instruction& scope = all[at];
  if (axis == scope.loops.size()) return execute(all, at + 1, scope.body_end, frame);
  const std::int64_t count = ir::Formulas::checked(frame.registers[scope.loops[axis].count]);
  if (scope.variables.empty()) return count > 0 ? repeat_body(all, at, axis + 1, frame) : void();
  for (std::int64_t index = 0; index < count; ++index) {
    frame.registers[scope.variables[axis].place] = index;
    frame.formulas.compute(scope.variables[axis].level, frame.registers);
    if (scope.looks_ahead) frame.prefetcher->begin_trip();
    repeat_body(all, at, axis + 1, frame);
  }
}

[[gnu::noinline]] void repeat_looking_ahead(std::span<const Instruction> all, std::size_t at,
                                            KernelFrame frame) {
  Prefetcher prefetcher;
  frame.prefetcher = &prefetcher;
  repeat_body(all, at, 0, frame);
}

}  // namespace

void execute(std::span<const Instruction> all, std::size_t first, std::size_t end,
             const KernelFrame& frame) {
  for (std::size_t at = first; at < end; ++at) {
    const Instruction& instruction = all[at];
    const auto number = [&](std::size_t index) {
      return frame.registers[instruction.numbers[index]];
    };
    if (frame.stopwatch != nullptr)
      frame.stopwatch->reach(frame.kernel.body[instruction.operation]);
    switch (instruction.code) {
      case Code::repeat:
        instruction.looks_ahead ? repeat_looking_ahead(all, at, frame)
                                : repeat_body(all, at, 0, frame);
        at = instruction.body_end - 1;
        break;
      case Code::check:
        if (number(0) < 0 || number(0) >= number(1))
          ir::refuse_check(frame.kernel.body[instruction.operation], number(0), number(1));
        break;
      case Code::element:
      case Code::peek:
        read_element(instruction, frame);
        break;
      case Code::prefetch:
        if (number(0) > 0)
          add_runs(instruction, 0, address_in(frame, instruction.operands[0]), frame);
        break;
      case Code::pair:
        if (const std::int64_t columns = frame.registers[instruction.loops.back().count];
            columns < number(0) || columns > number(1))
          break;
        at += 2;
        [[fallthrough]];
      default:
        if (frame.prefetcher != nullptr) frame.prefetcher->step();
        Walk(instruction, frame).run();
        at += instruction.epilogue_length;
    }
  }
}

}  // namespace plait
