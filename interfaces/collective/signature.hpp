#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "interfaces/collective/foreign_types.hpp"
#include "interfaces/collective/vocabulary.hpp"

namespace plait {

/// What every rank must have passed to a collective call. It rides in each frame as it is, with no
/// hashing, so that a rank which meets another one can say what both sides passed.
struct Signature {
  /// From the low bits: the elements of one block (44), and their foreign type (20). In a frame of
  /// a `_v` call, the block is the one that the frame is part of.
  std::uint64_t count = 0;
  /// The communicator's calls count from 1, and wrap.
  std::uint32_t number = 0;
  /// From the low bits: action (6), type (6) and detail (20). An action is a collective, plus 16
  /// for a bucket. One that reduces other than by a sum is instead 32, plus 8 times its place in
  /// `reductions`, plus its op.
  std::uint32_t form = 0;

  static constexpr std::array reductions{Collective::all_reduce, Collective::reduce,
                                         Collective::reduce_scatter, Collective::reduce_scatter_v};
  static_assert(static_cast<int>(Collective::combine) < 16,
                "an action has 4 bits for a collective");
  static constexpr std::uint32_t type_limit = 64;
  static_assert(type_traits.size() <= type_limit, "more types need another protocol_version");
  static constexpr std::uint32_t detail_limit = 1U << 20U;
  static constexpr unsigned element_bits = 64 - foreign_type_bits;
  static constexpr std::uint64_t most_elements = (std::uint64_t{1} << element_bits) - 1;

  static constexpr std::uint64_t count_of(std::uint64_t elements, ForeignType foreign) {
    return elements | static_cast<std::uint64_t>(foreign) << element_bits;
  }

  /// `detail` is the root, the number of experts, or a digest of the counts that all ranks of a
  /// `_v` call share.
  static constexpr std::uint32_t form_of(Collective collective, DataType type, Op op,
                                         std::uint32_t detail) {
    auto action = static_cast<std::uint32_t>(collective);
    if (op != Op::sum && reduces(collective)) {
      const auto place = std::ranges::find(reductions, collective) - reductions.begin();
      action = 32U | static_cast<std::uint32_t>(place) << 3U | static_cast<std::uint32_t>(op);
    }
    return action | static_cast<std::uint32_t>(type) << 6U | detail << 12U;
  }

  /// For a graph's fused nodes, whose total alone would hide that ranks have them in another order.
  /// The digest is of their counts and their root. An op takes its three lowest bits.
  static constexpr std::uint32_t bucket_form_of(Collective collective, DataType type, Op op,
                                                std::uint32_t digest) {
    if (reduces(collective)) digest = (digest & ~7U) | static_cast<std::uint32_t>(op);
    return form_of(collective, type, Op::sum, digest) | 16U;
  }

  /// For a frame of the same call that is part of a block of `elements`.
  [[nodiscard]] constexpr Signature of_block(std::uint64_t elements) const {
    return {(count & ~most_elements) | elements, number, form};
  }

  [[nodiscard]] constexpr std::uint64_t elements() const { return count & most_elements; }
  [[nodiscard]] constexpr ForeignType foreign() const { return ForeignType(count >> element_bits); }
  [[nodiscard]] constexpr Collective collective() const {
    return (form & 32U) != 0 ? reductions[form >> 3U & 3U] : Collective(form & 15U);
  }
  [[nodiscard]] constexpr bool is_bucket() const { return (form & 48U) == 16U; }
  /// Whether `detail` is one.
  [[nodiscard]] constexpr bool names_root() const { return has_root(collective()) && !is_bucket(); }
  [[nodiscard]] constexpr DataType type() const { return DataType((form >> 6U) % type_limit); }
  [[nodiscard]] constexpr Op op() const {
    if (is_bucket() && reduces(collective())) return Op(detail() & 7U);
    return (form & 32U) != 0 ? Op(form & 7U) : Op::sum;
  }
  [[nodiscard]] constexpr std::uint32_t detail() const { return form >> 12U; }

  /// Whether two ranks that passed these made the same call.
  friend constexpr bool operator==(const Signature& one, const Signature& other) {
    if (one.number != other.number || one.form != other.form) return false;
    if (one.count == other.count) [[likely]]
      return true;
    return one.elements() == other.elements() && agree(one.foreign(), other.foreign());
  }
};

/// Below `Signature::detail_limit`.
inline std::uint32_t digest_of_counts(std::span<const std::size_t> counts) {
  std::uint64_t hash = 0;
  for (const std::size_t count : counts)
    hash = (hash + count + (hash >> 29U)) * 0x9e3779b97f4a7c15U;
  return (hash >> 32U) % Signature::detail_limit;
}

/// As in `reduce #7 (4096 fp32, sum, root 2)`.
std::string describe(const Signature& signature);

/// Shows both sides, the lower rank first.
std::string describe_mismatch(int rank, const Signature& signature, int other_rank,
                              const Signature& other_signature);

}  // namespace plait
