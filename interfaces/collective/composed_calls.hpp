#pragma once

// Calls that run as one or more `all_to_all_v`. Its signature has no use for a detail, so there
// they say what they are, and match neither it nor each other.

#include <array>
#include <cstdint>
#include <string_view>

#include "interfaces/collective/signature.hpp"

namespace plait {

struct ComposedCall {
  enum class Kind : std::uint8_t { none, gather_v, scatter_v, scan, exclusive_scan };

  static constexpr std::uint32_t argument_limit = Signature::detail_limit / 8;

  Kind kind = Kind::none;
  /// The root; or, from the low bits, a scan's operation (3) and a digest of its count.
  std::uint32_t argument = 0;

  static ComposedCall of_scan(Kind kind, Op op, std::size_t count) {
    return {kind, digest_of_counts({&count, 1}) << 3U | static_cast<std::uint32_t>(op)};
  }

  static constexpr ComposedCall of(const Signature& signature) {
    const std::uint32_t kind = signature.detail() / argument_limit;
    if (signature.collective() != Collective::all_to_all_v || signature.is_bucket() ||
        kind > static_cast<std::uint32_t>(Kind::exclusive_scan))
      return {};
    return {Kind(kind), signature.detail() % argument_limit};
  }

  [[nodiscard]] constexpr std::uint32_t form_for(DataType type) const {
    return Signature::form_of(
        Collective::all_to_all_v, type, Op::sum,
        (static_cast<std::uint32_t>(kind) * argument_limit) + (argument % argument_limit));
  }

  [[nodiscard]] constexpr bool is_scan() const { return kind >= Kind::scan; }
  [[nodiscard]] constexpr bool has_root() const { return kind != Kind::none && !is_scan(); }
  [[nodiscard]] constexpr Op op() const { return Op(argument & 7U); }
  [[nodiscard]] constexpr std::string_view name() const {
    constexpr auto names =
        std::to_array<std::string_view>({"", "gather_v", "scatter_v", "scan", "exclusive_scan"});
    return names.at(static_cast<std::size_t>(kind));
  }
};

/// What the program called.
inline std::string_view name_of_call(const Signature& signature) {
  const ComposedCall composed = ComposedCall::of(signature);
  return composed.kind != ComposedCall::Kind::none ? composed.name()
                                                   : name_of(signature.collective());
}

}  // namespace plait
