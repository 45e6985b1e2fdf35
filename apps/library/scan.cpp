// A scan goes in rounds, so that its memory does not grow with the buffers. In a round, each rank
// collects one slice of every input, as the rows of a table. It reduces each row with those above
// it, and sends every rank its row. So the order is that of the ranks on every topology, and a rank
// sends twice its buffer however many there are.

#include <algorithm>
#include <bit>
#include <cstring>

#include "apps/library/composed_call.hpp"
#include "apps/library/runtime_core.hpp"
#include "plait/communicator.hpp"

namespace plait {

/// Scans on different streams can share it: each uses it from one of its exchanges to the next, and
/// no other collective runs between those.
struct detail::ScanTable {
  static constexpr std::size_t usual_bytes = std::size_t{1} << 20U;

  explicit ScanTable(std::size_t ranks)
      : row_bytes(std::max<std::size_t>(usual_bytes / ranks / 64, 1) * 64),
        bytes((ranks + 1) * row_bytes) {
    for (std::size_t rank = 0; rank < ranks; ++rank) rows.push_back(&bytes[(rank + 1) * row_bytes]);
  }

  std::size_t row_bytes;
  /// A row of neutral values, and then one for each rank.
  std::vector<std::byte> bytes;
  std::vector<std::byte*> rows;
};

namespace {

using detail::Access;
using detail::CommunicatorState;
using detail::ScanTable;

/// The bits of the value that changes nothing in a reduction.
std::uint64_t neutral_bits(DataType type, Op op) {
  const TypeTraits& traits = traits_of(type);
  const std::uint64_t sign = std::uint64_t{1} << (traits.bits - 1);
  std::uint64_t one = 1;
  std::uint64_t least = is_signed(type) ? sign : 0;
  std::uint64_t greatest = ~least;
  if (is_float(type)) {
    const std::uint64_t lowest_of_exponent = sign >> traits.exponent_bits;
    one = (sign / 2) - lowest_of_exponent;
    greatest = sign - lowest_of_exponent;
    least = sign | greatest;
  }
  switch (op) {
    case Op::prod:
      return one;
    case Op::min:
      return greatest;
    case Op::bit_and:
      return ~std::uint64_t{0};
    case Op::max:
      return least;
    default:
      return 0;
  }
}

/// What a rank does between the two exchanges of a round, as a step for a stream.
struct RowReduction {
  std::shared_ptr<ScanTable> table;
  MoveKernel kernel;
  DataType type;
  Op op;
  bool is_exclusive;
  std::size_t bytes = 0;

  bool operator()() const {
    const std::vector<std::byte*>& rows = table->rows;
    const auto used = static_cast<std::uint32_t>(rows.size() - (is_exclusive ? 1 : 0));
    const auto reduce = [&](std::uint32_t first, std::uint32_t last) {
      kernel({.sources = &rows[first],
              .destinations = &rows[last],
              .source_count = last - first + 1,
              .destination_count = 1,
              .bytes = bytes,
              .divisor = op == Op::avg ? last + 1 : 1});
    };
    // A result that has been rounded or divided cannot start the next one.
    if (is_half(type) || op == Op::avg) {
      for (std::uint32_t count = used; count > 1; --count) reduce(0, count - 1);
    } else {
      for (std::uint32_t row = 1; row < used; ++row) reduce(row - 1, row);
    }
    if (is_exclusive && bytes != 0) fill_neutral_row();
    return true;
  }

  void fill_neutral_row() const {
    static_assert(std::endian::native == std::endian::little);
    std::byte* row = table->bytes.data();
    const std::uint64_t neutral = neutral_bits(type, op);
    std::memcpy(row, &neutral, size_of(type));
    for (std::size_t filled = size_of(type); filled < bytes; filled *= 2)
      std::memcpy(row + filled, row, std::min(filled, bytes - filled));
  }
};

Event run_scan(CommunicatorState& state, ComposedCall::Kind kind, ConstBuffer input, Buffer output,
               Op op, const CallOptions& how) {
  const ComposedCall composed = ComposedCall::of_scan(kind, op, input.count);
  const Arguments check(state, composed.name());
  check.buffers(input, output);
  check.same_count(input, output);
  check.op(op, input.type);
  static_cast<void>(check.in_place(input.data == output.data, Region(input), Region(output),
                                   "they are the same buffer"));
  // Its exchange is the second, when it would be too late to refuse it.
  static_cast<void>(check.admit(output, how.after));

  const auto ranks = static_cast<std::size_t>(state.size());
  if (!state.scan_table) state.scan_table = std::make_shared<ScanTable>(ranks);
  const Device& cpu = Access::core(state.runtime())->devices()[DeviceId::cpu];
  RowReduction reduction{state.scan_table, cpu.inline_move(input.type, op), input.type, op,
                         kind == ComposedCall::Kind::exclusive_scan};
  const std::size_t row_count = state.scan_table->row_bytes / size_of(input.type);
  const ConstBuffer results(state.scan_table->bytes.data(), (ranks + 1) * row_count, input.type,
                            input.foreign);
  const ConstBuffer rows(state.scan_table->rows[0], ranks * row_count, input.type, input.foreign);

  auto& [slice_counts, slice_offsets, row_counts, row_offsets] = state.block_arrays;
  const Blocks slices{slice_counts, slice_offsets};
  const Blocks of_rows{row_counts, row_offsets};
  for (std::size_t done = 0;;) {
    const std::size_t count = std::min(input.count - done, rows.count);
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      slice_offsets[rank] = done + (count * rank / ranks);
      slice_counts[rank] = done + (count * (rank + 1) / ranks) - slice_offsets[rank];
      row_offsets[rank] = rank * row_count;
    }
    std::ranges::fill(row_counts, slice_counts[state.rank()]);
    reduction.bytes = row_counts[0] * size_of(input.type);

    submit_exchange(state, composed, input, slices, rows, of_rows, how);
    if (how.stream != nullptr) {
      how.stream->run(reduction);
    } else {
      reduction();
    }
    Event last = submit_exchange(state, composed, reduction.is_exclusive ? results : rows, of_rows,
                                 output, slices, how);
    done += count;
    if (done == input.count) return last;
  }
}

}  // namespace

Event Communicator::scan(ConstBuffer input, Buffer output, Op op, const CallOptions& how) {
  return run_scan(Access::state(*this), ComposedCall::Kind::scan, input, output, op, how);
}

Event Communicator::exclusive_scan(ConstBuffer input, Buffer output, Op op,
                                   const CallOptions& how) {
  return run_scan(Access::state(*this), ComposedCall::Kind::exclusive_scan, input, output, op, how);
}

}  // namespace plait
