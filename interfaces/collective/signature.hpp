#pragma once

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
  /// From the low bits: collective (4), whether it is a bucket (1), type (4), op (3) and detail
  /// (20).
  std::uint32_t form = 0;

  static constexpr std::uint32_t detail_limit = 1U << 20U;
  static constexpr unsigned element_bits = 64 - foreign_type_bits;
  static constexpr std::uint64_t most_elements = (std::uint64_t{1} << element_bits) - 1;

  static constexpr std::uint64_t count_of(std::uint64_t elements, ForeignType foreign) {
    return elements | static_cast<std::uint64_t>(foreign) << element_bits;
  }

  /// `detail` is the root, or a digest of the counts that all ranks of a `_v` call share.
  static constexpr std::uint32_t form_of(Collective collective, DataType type, Op op,
                                         std::uint32_t detail) {
    return static_cast<std::uint32_t>(collective) | static_cast<std::uint32_t>(type) << 5U |
           static_cast<std::uint32_t>(op) << 9U | detail << 12U;
  }

  /// For a graph's fused nodes, whose total alone would hide that ranks have them in another order.
  /// The digest is of their counts and their root.
  static constexpr std::uint32_t bucket_form_of(Collective collective, DataType type,
                                                std::uint32_t digest) {
    return form_of(collective, type, Op::sum, digest) | 16U;
  }

  /// For a frame of the same call that is part of a block of `elements`.
  [[nodiscard]] constexpr Signature of_block(std::uint64_t elements) const {
    return {(count & ~most_elements) | elements, number, form};
  }

  [[nodiscard]] constexpr std::uint64_t elements() const { return count & most_elements; }
  [[nodiscard]] constexpr ForeignType foreign() const { return ForeignType(count >> element_bits); }
  [[nodiscard]] constexpr Collective collective() const { return Collective(form & 15U); }
  [[nodiscard]] constexpr bool is_bucket() const { return (form & 16U) != 0; }
  /// Whether `detail` is one.
  [[nodiscard]] constexpr bool names_root() const { return has_root(collective()) && !is_bucket(); }
  [[nodiscard]] constexpr DataType type() const { return DataType(form >> 5U & 15U); }
  [[nodiscard]] constexpr Op op() const { return Op(form >> 9U & 7U); }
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
