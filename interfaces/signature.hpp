#pragma once

#include <cstdint>
#include <string>

#include "interfaces/vocabulary.hpp"

namespace plait {

/// What every rank must have passed to a collective call. It rides in each frame as it is, with no
/// hashing, so that a rank which meets another one can say what both sides passed.
struct Signature {
  /// Elements of one block. In a frame of a `_v` call, of the block that the frame is part of.
  std::uint64_t count = 0;
  /// The communicator's calls count from 1, and wrap.
  std::uint32_t number = 0;
  /// From the low bits: collective (5), type (4), op (3) and detail (20).
  std::uint32_t form = 0;

  static constexpr std::uint32_t detail_limit = 1U << 20U;

  /// `detail` is the root, or a digest of the counts that all ranks of a `_v` call share.
  static constexpr std::uint32_t form_of(Collective collective, DataType type, Op op,
                                         std::uint32_t detail) {
    return static_cast<std::uint32_t>(collective) | static_cast<std::uint32_t>(type) << 5U |
           static_cast<std::uint32_t>(op) << 9U | detail << 12U;
  }

  [[nodiscard]] constexpr Collective collective() const { return Collective(form & 31U); }
  [[nodiscard]] constexpr DataType type() const { return DataType(form >> 5U & 15U); }
  [[nodiscard]] constexpr Op op() const { return Op(form >> 9U & 7U); }
  [[nodiscard]] constexpr std::uint32_t detail() const { return form >> 12U; }

  friend bool operator==(const Signature&, const Signature&) = default;
};

/// As in `reduce #7 (4096 fp32, sum, root 2)`.
std::string describe(const Signature& signature);

/// Shows both sides, the lower rank first.
std::string describe_mismatch(int rank, const Signature& signature, int other_rank,
                              const Signature& other_signature);

}  // namespace plait
