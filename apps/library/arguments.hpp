#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "apps/library/communicator_state.hpp"

namespace plait {

/// Bytes of the user's memory.
struct Region {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  Region(ConstBuffer buffer, std::size_t offset, std::size_t count)
      : begin(reinterpret_cast<std::uintptr_t>(buffer.data) + (offset * size_of(buffer.type))),
        end(begin + (count * size_of(buffer.type))) {}
  explicit Region(ConstBuffer buffer) : Region(buffer, 0, buffer.count) {}

  [[nodiscard]] bool overlaps(Region other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

/// The blocks of a `_v` call, checked against their buffer.
struct CheckedBlocks {
  /// With their offsets.
  Blocks blocks;
  Region hull;
};

/// Checks the arguments of one call. Each check throws an `invalid_argument` error.
class Arguments {
 public:
  Arguments(const detail::CommunicatorState& state, std::string_view call)
      : state_(state), call_(call) {}

  template <class... Values>
  [[gnu::always_inline]] void require(bool holds, fmt::format_string<Values...> format,
                                      Values... values) const {
    if (!holds) [[unlikely]] {
      refuse(format, fmt::make_format_args(values...));
    }
  }

  [[gnu::always_inline]] void buffer(ConstBuffer buffer, std::string_view role) const {
    require(is_valid(buffer.type) && buffer.foreign < ForeignType(1U << foreign_type_bits),
            "the {} has no valid type", role);
    // This also keeps every product below from overflowing.
    require(buffer.count <= Signature::most_elements,
            "the {} has {} elements, but a buffer has at most {}", role, buffer.count,
            Signature::most_elements);
    require(buffer.data != nullptr || buffer.count == 0, "the {} is null, but has {} elements",
            role, buffer.count);
  }

  [[gnu::always_inline]] void buffers(ConstBuffer input, ConstBuffer output) const {
    buffer(input, "input");
    buffer(output, "output");
    if (input.type != output.type || !agree(input.foreign, output.foreign)) [[unlikely]] {
      refuse_types(input, output);
    }
  }

  /// `whole` has `blocks` blocks like `block`.
  void blocks(ConstBuffer whole, std::string_view whole_role, int blocks, ConstBuffer block,
              std::string_view block_role) const {
    std::size_t count = 0;
    const bool overflows = __builtin_mul_overflow(block.count, blocks, &count);
    require(!overflows && whole.count == count,
            "the {} has {} elements, so the {} needs {} x {}, but has {}", block_role, block.count,
            whole_role, blocks, block.count, whole.count);
  }

  /// Has a message's device check its buffer, and marks the stream after which it begins.
  [[nodiscard]] Mark admit(ConstBuffer buffer, CudaStream after) const {
    return buffer.device == DeviceId::cpu ? 0 : admit_to_device(buffer, after);
  }
  /// The same for a collective on a device. It also waits for what must be compiled.
  [[nodiscard]] Mark admit(CallKind kind, ConstBuffer input, ConstBuffer output,
                           CudaStream after) const;

  void same_count(ConstBuffer input, ConstBuffer output) const {
    require(input.count == output.count, "the input has {} elements, but the output {}",
            input.count, output.count);
  }

  void op(Op op, DataType type) const {
    require(op <= Op::bit_xor, "the operation is not valid");
    if (is_bitwise(op) && is_float(type)) [[unlikely]] {
      require(false, "\"{}\" takes integers, not {}; floats have sum, prod, min, max and avg",
              name_of(op), name_of(type));
    }
  }

  void rank(int rank, std::string_view role) const {
    require(rank >= 0 && rank < state_.size(), "the {} is {}, but the ranks are 0 to {}", role,
            rank, state_.size() - 1);
  }

  /// Whether the call is in place. If `aligned` does not say so, the two must be apart.
  [[nodiscard]] bool in_place(bool aligned, Region input, Region output,
                              std::string_view rule) const {
    require(aligned || !input.overlaps(output),
            "the input and output overlap in part; in place, {}", rule);
    return aligned;
  }

  /// `offsets` is room for the offsets of packed blocks.
  CheckedBlocks blocks(ConstBuffer buffer, const Blocks& blocks, std::string_view role,
                       std::span<std::size_t> offsets) const;
  /// `room` is as long as the blocks' arrays.
  void apart(const Blocks& blocks, std::string_view role, std::span<std::size_t> room) const;

 private:
  [[nodiscard]] Mark admit_to_device(ConstBuffer buffer, CudaStream after) const;
  /// Adds the call's name to what `action(device)` refuses.
  template <class Action>
  Mark on_device(DeviceId device, Action action) const;
  [[noreturn, gnu::cold]] void refuse(fmt::string_view format, fmt::format_args values) const;
  [[noreturn, gnu::cold]] void refuse_types(ConstBuffer input, ConstBuffer output) const;

  const detail::CommunicatorState& state_;
  std::string_view call_;
};

}  // namespace plait
