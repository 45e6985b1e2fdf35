#pragma once

// The collectives, and how they, the types and the operations are spelt.

#include <array>
#include <cstdint>
#include <string_view>

#include "plait/buffer.hpp"

namespace plait {

enum class Collective : std::uint8_t {
  all_reduce,
  reduce,
  broadcast,
  reduce_scatter,
  reduce_scatter_v,
  all_gather,
  all_gather_v,
  gather,
  scatter,
  all_to_all,
  all_to_all_v,
  all_to_all_vc,
  barrier,
  /// Only in signatures, so that a user's call never matches the exchanges inside `split`.
  split,
  /// These have no plan, since their counts follow from their data.
  dispatch,
  combine,
};

/// Of those that the planner plans.
inline constexpr std::array<std::string_view, 13> collective_names{
    "all_reduce",   "reduce",        "broadcast", "reduce_scatter", "reduce_scatter_v",
    "all_gather",   "all_gather_v",  "gather",    "scatter",        "all_to_all",
    "all_to_all_v", "all_to_all_vc", "barrier"};
inline constexpr auto type_names = [] {
  std::array<std::string_view, type_traits.size()> names;
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = type_traits[i].name;
  return names;
}();
inline constexpr std::array<std::string_view, 8> op_names{"sum", "prod", "min", "max",
                                                          "avg", "and",  "or",  "xor"};

/// These accept any value, so that they can describe what a peer sent.
std::string_view name_of(Collective collective);
std::string_view name_of(DataType type);
std::string_view name_of(Op op);

/// These throw an `Error` that quotes `name` and lists the valid ones.
Collective parse_collective(std::string_view name);
DataType parse_type(std::string_view name);
Op parse_op(std::string_view name);

constexpr bool is_bitwise(Op op) { return op >= Op::bit_and; }

inline std::size_t bytes_of(ConstBuffer buffer) { return buffer.count * size_of(buffer.type); }

[[noreturn]] void refuse_two_devices(DeviceId one, DeviceId other);

/// The device that works on buffers of these two. It can reach the host's memory, but not another
/// device's.
inline DeviceId device_for(DeviceId one, DeviceId other) {
  if (one == other || other == DeviceId::cpu) return one;
  if (one != DeviceId::cpu) refuse_two_devices(one, other);
  return other;
}

constexpr bool reduces(Collective collective) {
  return collective == Collective::all_reduce || collective == Collective::reduce ||
         collective == Collective::reduce_scatter || collective == Collective::reduce_scatter_v;
}

constexpr bool is_for_experts(Collective collective) {
  return collective == Collective::dispatch || collective == Collective::combine;
}

/// Whether its signature has a count and a type.
constexpr bool has_elements(Collective collective) {
  return collective < Collective::barrier || is_for_experts(collective);
}

constexpr bool has_root(Collective collective) {
  return collective == Collective::reduce || collective == Collective::broadcast ||
         collective == Collective::gather || collective == Collective::scatter;
}

/// Whether the data has a block for each rank, rather than being one block.
constexpr bool has_rank_blocks(Collective collective) {
  return collective > Collective::broadcast && collective != Collective::barrier;
}

/// The collective with equal blocks that moves data the same way: `all_gather` for `all_gather_v`.
constexpr Collective even_form(Collective collective) {
  switch (collective) {
    case Collective::reduce_scatter_v:
      return Collective::reduce_scatter;
    case Collective::all_gather_v:
      return Collective::all_gather;
    case Collective::all_to_all_v:
    case Collective::all_to_all_vc:
      return Collective::all_to_all;
    default:
      return collective;
  }
}

}  // namespace plait
