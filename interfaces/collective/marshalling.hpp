#pragma once

// From a collective's buffers and counts to what picks its executable, and what that is given.

#include <cstddef>
#include <cstdint>
#include <numeric>

#include "interfaces/collective/executable.hpp"

namespace plait {

/// What, beside the `Call`, decides which executable serves it.
struct CallKind {
  Collective collective = {};
  DataType type = {};
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  /// Of all blocks together; 0 where the ranks do not all know it.
  std::uint64_t bytes = 0;
  DeviceId device = DeviceId::cpu;

  /// All but the bytes.
  [[nodiscard]] std::uint64_t key() const {
    return Signature::form_of(collective, type, op, root) |
           (in_place ? std::uint64_t{1} << 32U : 0) | static_cast<std::uint64_t>(device) << 33U;
  }
};

/// One rank's arguments, once checked. Those that the collective lacks are ignored.
struct CollectiveArguments {
  Collective collective;
  /// A broadcast has only an output.
  ConstBuffer input = {};
  ConstBuffer output = {};
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  /// Of the side that has a block for each rank, if they are equal; 0 if they are packed.
  std::size_t stride = 0;
  /// Of a side that has uneven blocks, with their offsets.
  Blocks input_blocks = {};
  Blocks output_blocks = {};
};

struct MarshalledCall {
  CallKind kind;
  /// It has no number yet, and points to the arguments' arrays.
  Call call;
};

/// A layout holds no promise that it is not written; a plan never writes its input.
inline std::byte* base_of(ConstBuffer buffer) {
  return static_cast<std::byte*>(const_cast<void*>(buffer.data));
}

/// Where the collective is a constant, a few stores are all that is left of this. They are single
/// fields, since clearing a `Call` first, or copying a struct into it, would slow a small call by a
/// tenth.
[[gnu::always_inline]] inline MarshalledCall marshal(const CollectiveArguments& given, int ranks) {
  using enum Collective;
  const Collective collective = given.collective;
  const ConstBuffer input = collective == broadcast ? given.output : given.input;
  const ConstBuffer output = given.output;
  // The side that every rank has.
  const ConstBuffer own = collective == reduce_scatter || collective == scatter ? output : input;
  BlockLayout from{base_of(input), input.count};
  BlockLayout to{base_of(output), output.count};
  std::size_t count = own.count;  // For the signature.
  std::size_t total = own.count;
  std::uint32_t digest = 0;
  const auto divide_evenly = [&](BlockLayout& side) {
    side.count = count;
    side.stride = given.stride == 0 ? count : given.stride;
    total = count * ranks;
  };
  const auto divide = [](BlockLayout& side, const Blocks& blocks) {
    side.count = 0;
    side.counts = blocks.counts.data();
    side.offsets = blocks.offsets.data();
  };
  // Ranks that differ in any count may plan differently, even where the counts between them agree.
  const auto divide_alike = [&](BlockLayout& side, const Blocks& blocks) {
    divide(side, blocks);
    count = total = std::accumulate(blocks.counts.begin(), blocks.counts.end(), std::size_t{0});
    digest = digest_of_counts(blocks.counts);
  };
  switch (collective) {
    case reduce_scatter:
    case scatter:
      divide_evenly(from);
      break;
    case all_gather:
    case gather:
      divide_evenly(to);
      break;
    case all_to_all:
      count /= ranks;
      divide_evenly(from);
      divide_evenly(to);
      break;
    case reduce_scatter_v:
      divide_alike(from, given.input_blocks);
      break;
    case all_gather_v:
      divide_alike(to, given.output_blocks);
      break;
    case all_to_all_v:
    case all_to_all_vc:
      divide(from, given.input_blocks);
      divide(to, given.output_blocks);
      count = total = 0;
      break;
    default:
      break;
  }
  const Op op = reduces(collective) ? given.op : Op::sum;
  const int root = has_root(collective) ? given.root : 0;
  return {
      .kind = {.collective = collective,
               .type = own.type,
               .op = op,
               .root = root,
               .in_place = given.in_place || collective == broadcast,
               .bytes = total * size_of(own.type),
               .device = device_for(input.device, output.device)},
      .call = {.input = {from.base, from.count, from.stride, from.counts, from.offsets},
               .output = {to.base, to.count, to.stride, to.counts, to.offsets},
               .signature = {.count = Signature::count_of(count, own.foreign),
                             .form = Signature::form_of(collective, own.type, op, root + digest)}}};
}

}  // namespace plait
