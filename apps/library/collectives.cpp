// Each collective checks its arguments; the rest is the same for all.

#include <algorithm>

#include "apps/library/arguments.hpp"
#include "plait/communicator.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

bool is_at(ConstBuffer block, ConstBuffer whole, std::size_t offset) {
  return block.count != 0 && Region(block).begin == Region(whole, offset, 0).begin;
}

[[gnu::always_inline]] inline Event submit(CommunicatorState& state,
                                           const CollectiveArguments& arguments,
                                           const CallOptions& how) {
  auto [kind, call] = marshal(arguments, state.size());
  if (kind.device != DeviceId::cpu) [[unlikely]] {
    call.after = Arguments(state, name_of(arguments.collective))
                     .admit(kind, arguments.input, arguments.output, how.after);
  }
  return state.submit(kind, call, how);
}

[[gnu::always_inline]] inline bool check_alike(const Arguments& check, ConstBuffer input,
                                               ConstBuffer output) {
  check.buffers(input, output);
  check.same_count(input, output);
  return check.in_place(input.data == output.data, Region(input), Region(output),
                        "they are the same buffer");
}

/// For a gathering call: the input is one block of the output.
[[gnu::always_inline]] inline bool check_gathering(const Arguments& check,
                                                   const CommunicatorState& state,
                                                   ConstBuffer input, ConstBuffer output) {
  check.buffers(input, output);
  check.blocks(output, "output", state.size(), input, "input");
  return check.in_place(is_at(input, output, state.rank() * input.count), Region(input),
                        Region(output), "the input is the rank's own block of the output");
}

[[gnu::always_inline]] inline bool check_scattering(const Arguments& check,
                                                    const CommunicatorState& state,
                                                    ConstBuffer input, ConstBuffer output) {
  check.buffers(input, output);
  check.blocks(input, "input", state.size(), output, "output");
  return check.in_place(is_at(output, input, state.rank() * output.count), Region(input),
                        Region(output), "the output is the rank's own block of the input");
}

/// For a `_v` call of which `block` is the rank's own block of `whole`. Returns whether it is in
/// place.
bool check_own_block(const Arguments& check, int rank, ConstBuffer block, std::string_view role,
                     ConstBuffer whole, const CheckedBlocks& checked) {
  check.require(block.count == checked.blocks.counts[rank],
                "the {} has {} elements, but the counts give this rank {}", role, block.count,
                checked.blocks.counts[rank]);
  return check.in_place(is_at(block, whole, checked.blocks.offsets[rank]), Region(block),
                        checked.hull, "one is the rank's own block of the other");
}

/// For a strided call of which `block` is the rank's own block of `whole`. Returns whether it is in
/// place.
bool check_strided(const Arguments& check, const CommunicatorState& state, ConstBuffer block,
                   ConstBuffer whole, std::size_t stride) {
  check.require(stride >= block.count,
                "the stride is {}, but must be 0 or at least a block's {} elements", stride,
                block.count);
  const std::size_t gaps = state.size() - 1;
  check.require(block.count == 0 || (whole.count >= block.count &&
                                     (gaps == 0 || (whole.count - block.count) / gaps >= stride)),
                "{} blocks of {} elements with a stride of {} do not fit into {} elements",
                state.size(), block.count, stride, whole.count);
  const bool in_place = is_at(block, whole, state.rank() * stride);
  for (int rank = 0; rank < state.size(); ++rank) {
    static_cast<void>(check.in_place(in_place, Region(block),
                                     Region(whole, rank * stride, block.count),
                                     "one is the rank's own block of the other"));
  }
  return in_place;
}

Event exchange(CommunicatorState& state, Collective collective, ConstBuffer input,
               const Blocks& input_blocks, Buffer output, const Blocks& output_blocks,
               const CallOptions& how) {
  const Arguments check(state, collective_names[static_cast<std::size_t>(collective)]);
  check.buffers(input, output);
  const CheckedBlocks from = check.blocks(input, input_blocks, "input", state.block_arrays[0]);
  const CheckedBlocks to = check.blocks(output, output_blocks, "output", state.block_arrays[1]);
  check.apart(to.blocks, "output", state.block_arrays[2]);
  const std::size_t kept = from.blocks.counts[state.rank()];
  check.require(kept == to.blocks.counts[state.rank()],
                "the rank sends itself {} elements, but expects {}", kept,
                to.blocks.counts[state.rank()]);
  const bool same = input.data == output.data &&
                    std::ranges::equal(input_blocks.counts, output_blocks.counts) &&
                    state.block_arrays[0] == state.block_arrays[1];
  const bool in_place =
      check.in_place(same, from.hull, to.hull, "they are the same buffer with the same blocks");
  return submit(state,
                {.collective = collective,
                 .input = input,
                 .output = output,
                 .in_place = in_place,
                 .input_blocks = from.blocks,
                 .output_blocks = to.blocks},
                how);
}

}  // namespace

Event Communicator::all_reduce(ConstBuffer input, Buffer output, Op op, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "all_reduce");
  const bool in_place = check_alike(check, input, output);
  check.op(op, input.type);
  return submit(state, {Collective::all_reduce, input, output, op, 0, in_place}, how);
}

Event Communicator::reduce(ConstBuffer input, Buffer output, Op op, int root,
                           const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "reduce");
  check.rank(root, "root");
  check.buffer(input, "input");
  check.op(op, input.type);
  const bool in_place = state.rank() == root && check_alike(check, input, output);
  return submit(state, {Collective::reduce, input, output, op, root, in_place}, how);
}

Event Communicator::broadcast(Buffer buffer, int root, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "broadcast");
  check.rank(root, "root");
  check.buffer(buffer, "buffer");
  return submit(state, {.collective = Collective::broadcast, .output = buffer, .root = root}, how);
}

Event Communicator::reduce_scatter(ConstBuffer input, Buffer output, Op op,
                                   const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "reduce_scatter");
  const bool in_place = check_scattering(check, state, input, output);
  check.op(op, input.type);
  return submit(state, {Collective::reduce_scatter, input, output, op, 0, in_place}, how);
}

Event Communicator::reduce_scatter_strided(ConstBuffer input, std::size_t stride, Buffer output,
                                           Op op, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "reduce_scatter");
  check.buffers(input, output);
  check.op(op, input.type);
  if (stride == 0) stride = output.count;
  const bool in_place = check_strided(check, state, output, input, stride);
  return submit(state, {Collective::reduce_scatter, input, output, op, 0, in_place, stride}, how);
}

Event Communicator::reduce_scatter_v(ConstBuffer input, const Blocks& blocks, Buffer output, Op op,
                                     const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "reduce_scatter_v");
  check.buffers(input, output);
  check.op(op, input.type);
  const CheckedBlocks from = check.blocks(input, blocks, "input", state.block_arrays[0]);
  const bool in_place = check_own_block(check, state.rank(), output, "output", input, from);
  if (in_place) check.apart(from.blocks, "input", state.block_arrays[1]);
  return submit(state,
                {.collective = Collective::reduce_scatter_v,
                 .input = input,
                 .output = output,
                 .op = op,
                 .in_place = in_place,
                 .input_blocks = from.blocks},
                how);
}

Event Communicator::all_gather(ConstBuffer input, Buffer output, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const bool in_place = check_gathering(Arguments(state, "all_gather"), state, input, output);
  return submit(state, {Collective::all_gather, input, output, Op::sum, 0, in_place}, how);
}

Event Communicator::all_gather_strided(ConstBuffer input, Buffer output, std::size_t stride,
                                       const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "all_gather");
  check.buffers(input, output);
  if (stride == 0) stride = input.count;
  const bool in_place = check_strided(check, state, input, output, stride);
  return submit(state, {Collective::all_gather, input, output, Op::sum, 0, in_place, stride}, how);
}

Event Communicator::all_gather_v(ConstBuffer input, Buffer output, const Blocks& blocks,
                                 const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "all_gather_v");
  check.buffers(input, output);
  const CheckedBlocks to = check.blocks(output, blocks, "output", state.block_arrays[0]);
  check.apart(to.blocks, "output", state.block_arrays[1]);
  const bool in_place = check_own_block(check, state.rank(), input, "input", output, to);
  return submit(state,
                {.collective = Collective::all_gather_v,
                 .input = input,
                 .output = output,
                 .in_place = in_place,
                 .output_blocks = to.blocks},
                how);
}

Event Communicator::gather(ConstBuffer input, Buffer output, int root, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "gather");
  check.rank(root, "root");
  check.buffer(input, "input");
  const bool in_place = state.rank() == root && check_gathering(check, state, input, output);
  return submit(state, {Collective::gather, input, output, Op::sum, root, in_place}, how);
}

Event Communicator::scatter(ConstBuffer input, Buffer output, int root, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "scatter");
  check.rank(root, "root");
  check.buffer(output, "output");
  const bool in_place = state.rank() == root && check_scattering(check, state, input, output);
  return submit(state, {Collective::scatter, input, output, Op::sum, root, in_place}, how);
}

Event Communicator::all_to_all(ConstBuffer input, Buffer output, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const Arguments check(state, "all_to_all");
  const bool in_place = check_alike(check, input, output);
  check.require(input.count % state.size() == 0,
                "{} elements do not divide among {} ranks; all_to_all_v takes uneven blocks",
                input.count, state.size());
  return submit(state, {Collective::all_to_all, input, output, Op::sum, 0, in_place}, how);
}

Event Communicator::all_to_all_v(ConstBuffer input, const Blocks& input_blocks, Buffer output,
                                 const Blocks& output_blocks, const CallOptions& how) {
  return exchange(Access::state(*this), Collective::all_to_all_v, input, input_blocks, output,
                  output_blocks, how);
}

Event Communicator::all_to_all_vc(ConstBuffer input, Buffer output,
                                  std::span<const std::size_t> counts, const CallOptions& how) {
  CommunicatorState& state = Access::state(*this);
  const auto ranks = static_cast<std::size_t>(state.size());
  Arguments(state, "all_to_all_vc")
      .require(counts.size() == ranks * ranks, "{} ranks need {} counts, but there are {}", ranks,
               ranks * ranks, counts.size());
  std::vector<std::size_t>& column = state.block_arrays[3];
  for (std::size_t sender = 0; sender < ranks; ++sender)
    column[sender] = counts[(sender * ranks) + state.rank()];
  return exchange(state, Collective::all_to_all_vc, input,
                  {counts.subspan(state.rank() * ranks, ranks)}, output, {column}, how);
}

Event Communicator::barrier(const CallOptions& how) {
  return submit(Access::state(*this), {Collective::barrier}, how);
}

}  // namespace plait
