// Uneven gather and scatter. Only the root knows the counts, so no rank can pass another's block
// on: each goes straight to or from the root, in an exchange whose other blocks are empty.

#include <algorithm>

#include "apps/library/composed_call.hpp"
#include "plait/communicator.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

/// `whole` has a block for each rank, and `own` is this rank's block at the other end.
Event exchange_with_root(CommunicatorState& state, ComposedCall::Kind kind, ConstBuffer whole,
                         const Blocks& blocks, ConstBuffer own, int root, const CallOptions& how) {
  const ComposedCall composed{kind, static_cast<std::uint32_t>(root)};
  const bool gathers = kind == ComposedCall::Kind::gather_v;
  const std::string_view whole_role = gathers ? "output" : "input";
  const std::string_view own_role = gathers ? "input" : "output";
  const Arguments check(state, composed.name());
  check.rank(root, "root");
  check.buffer(own, own_role);

  auto& [whole_counts, whole_offsets, own_counts, zeros] = state.block_arrays;
  for (std::vector<std::size_t>& array : state.block_arrays) std::ranges::fill(array, 0);
  bool is_in_place = false;
  if (state.rank() == root) {
    gathers ? check.buffers(own, whole) : check.buffers(whole, own);
    const CheckedBlocks checked = check.blocks(whole, blocks, whole_role, whole_offsets);
    if (gathers) check.apart(checked.blocks, whole_role, whole_counts);
    check.require(own.count == blocks.counts[root],
                  "the {} has {} elements, but the counts give this rank {}", own_role, own.count,
                  blocks.counts[root]);
    is_in_place =
        check.in_place(Region(own).begin == Region(whole, whole_offsets[root], 0).begin,
                       Region(own), checked.hull, "one is the rank's own block of the other");
    std::ranges::copy(blocks.counts, whole_counts.begin());
  } else {
    whole = {nullptr, 0, own.type, own.foreign};
  }
  if (is_in_place) {
    whole_counts[root] = 0;
  } else {
    own_counts[root] = own.count;
  }
  const Blocks of_whole{whole_counts, whole_offsets};
  const Blocks of_own{own_counts, zeros};
  return gathers ? submit_exchange(state, composed, own, of_own, whole, of_whole, how)
                 : submit_exchange(state, composed, whole, of_whole, own, of_own, how);
}

}  // namespace

Event Communicator::gather_v(ConstBuffer input, Buffer output, const Blocks& blocks, int root,
                             const CallOptions& how) {
  return exchange_with_root(Access::state(*this), ComposedCall::Kind::gather_v, output, blocks,
                            input, root, how);
}

Event Communicator::scatter_v(ConstBuffer input, const Blocks& blocks, Buffer output, int root,
                              const CallOptions& how) {
  return exchange_with_root(Access::state(*this), ComposedCall::Kind::scatter_v, input, blocks,
                            output, root, how);
}

}  // namespace plait
