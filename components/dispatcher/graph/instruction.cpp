#include "components/dispatcher/graph/instruction.hpp"

namespace plait {
namespace {

using Loop = Instruction::Loop;
using Addresses = std::array<std::uintptr_t, Instruction::most_operands>;

bool can_swallow(const Loop& outer, const Loop& inner) {
  if (!inner.is_fixed()) return false;
  for (std::size_t i = 0; i < outer.strides.size(); ++i) {
    if (outer.strides[i] != inner.strides[i] * inner.full * inner.factor) return false;
  }
  return true;
}

/// One run of one instruction.
class Walk {
 public:
  Walk(const Instruction& instruction, std::int64_t batch, BadIndex& bad_index)
      : instruction_(instruction), batch_(batch), bad_index_(bad_index) {
    const Loop& rows = instruction.loops.end()[-2];
    const Loop& columns = instruction.loops.back();
    call_.rows = instruction.gather ? 1 : rows.count(batch);
    call_.columns = columns.count(batch);
    call_.depth = instruction.depth.count(batch);
    for (std::size_t i = 0; i < Instruction::most_operands; ++i)
      matrix(i) = {nullptr, rows.strides[i], columns.strides[i], instruction.places[i].type};
    matrix(1).column_stride += instruction.depth.strides[1];
    matrix(2).row_stride += instruction.depth.strides[2];
  }

  void go(std::size_t level, Addresses addresses) {
    if (level + (instruction_.gather ? 1 : 2) == instruction_.loops.size()) return call(addresses);
    const Loop& loop = instruction_.loops[level];
    for (std::int64_t left = loop.count(batch_); left > 0; --left) {
      go(level + 1, addresses);
      for (std::size_t i = 0; i < addresses.size(); ++i)
        addresses[i] += loop.strides[i] * size_of(instruction_.places[i].type);
    }
  }

 private:
  Matrix& matrix(std::size_t operand) {
    return operand == 0 ? call_.output : call_.inputs[operand - 1];
  }

  void call(const Addresses& addresses) {
    // Integers, because an operand that is absent or empty has strides, but no address.
    for (std::size_t i = 0; i < addresses.size(); ++i) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      matrix(i).data = reinterpret_cast<std::byte*>(addresses[i]);
    }
    if (!instruction_.gather || (call_.columns > 0 && find_row())) instruction_.kernel(call_);
  }

  bool find_row() {
    const auto [rows, row_stride] = *instruction_.gather;
    const std::int64_t index = load(matrix(2).data, matrix(2).type).whole;
    if (index >= 0 && index < rows) {
      matrix(1).data += index * row_stride * static_cast<std::int64_t>(size_of(matrix(1).type));
      return true;
    }
    if (!bad_index_.claimed.exchange(true)) {
      bad_index_.index = index;
      bad_index_.rows = rows;
      bad_index_.found = true;
    }
    return false;
  }

  const Instruction& instruction_;
  std::int64_t batch_;
  BadIndex& bad_index_;
  TileCall call_;
};

}  // namespace

void simplify_loops(std::vector<Loop>& loops, std::size_t kept) {
  std::vector<Loop> simple;
  for (const Loop& loop : std::span(loops).first(loops.size() - kept)) {
    if (loop.full == 1 && loop.is_fixed()) continue;
    if (simple.empty() || !can_swallow(simple.back(), loop)) {
      simple.push_back(loop);
      continue;
    }
    simple.back().factor *= loop.full;
    simple.back().strides = loop.strides;
  }
  simple.insert(simple.end(), loops.end() - static_cast<std::ptrdiff_t>(kept), loops.end());
  if (simple.size() < 2) simple.insert(simple.begin(), 2 - simple.size(), Loop());
  loops = std::move(simple);
}

std::int64_t reach_of(const Instruction& instruction, std::size_t operand, std::int64_t batch) {
  std::int64_t last = 0;
  for (const Loop& loop : instruction.loops) {
    // A fold of no columns still writes its result.
    const bool writes_anyway =
        operand == 0 && instruction.folds && &loop == &instruction.loops.back();
    if (loop.count(batch) == 0 && !writes_anyway) return 0;
    last += (loop.count(batch) - 1) * loop.strides[operand];
  }
  if (operand > 0 && instruction.depth.count(batch) == 0) return 0;
  last += (instruction.depth.count(batch) - 1) * instruction.depth.strides[operand];
  if (instruction.gather && operand == 1)
    last += (instruction.gather->rows - 1) * instruction.gather->row_stride;
  const Instruction::Place& place = instruction.places[operand];
  return place.offset + ((last + 1) * static_cast<std::int64_t>(size_of(place.type)));
}

bool has_work(const Instruction& instruction, std::int64_t batch) {
  const auto is_empty = [batch](const Loop& loop) { return loop.count(batch) == 0; };
  return std::none_of(instruction.loops.begin(),
                      instruction.loops.end() - (instruction.folds ? 1 : 0), is_empty) &&
         !(instruction.accumulates && is_empty(instruction.depth));
}

void execute(const Instruction& instruction, std::span<const std::uintptr_t> bases,
             std::int64_t batch, BadIndex& bad_index) {
  Addresses addresses{};
  for (std::size_t i = 0; i < addresses.size(); ++i)
    addresses[i] = bases[instruction.places[i].base] + instruction.places[i].offset;
  std::unique_lock<std::mutex> lock;
  if (instruction.lock != nullptr) lock = std::unique_lock(*instruction.lock);
  Walk(instruction, batch, bad_index).go(0, addresses);
}

}  // namespace plait
