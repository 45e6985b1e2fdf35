#include "interfaces/collective/signature.hpp"

#include <fmt/format.h>

#include "interfaces/collective/composed_calls.hpp"

namespace plait {

std::string describe(const Signature& signature) {
  const Collective collective = signature.collective();
  std::string text = fmt::format("{} #{}", name_of_call(signature), signature.number);
  if (!has_elements(collective)) return text;
  const ComposedCall composed = ComposedCall::of(signature);
  // The elements of a scan's signature are those of a slice, which the program knows nothing of.
  if (composed.is_scan()) {
    return text + fmt::format(" ({}, {})", describe_type(signature.type(), signature.foreign()),
                              name_of(composed.op()));
  }
  text += fmt::format(" ({}{} {}", is_for_experts(collective) ? "tokens of " : "",
                      signature.elements(), describe_type(signature.type(), signature.foreign()));
  if (reduces(collective)) text += fmt::format(", {}", name_of(signature.op()));
  if (signature.names_root()) text += fmt::format(", root {}", signature.detail());
  if (is_for_experts(collective)) text += fmt::format(", {} experts", signature.detail());
  if (composed.has_root()) text += fmt::format(", root {}", composed.argument);
  if (signature.is_bucket()) text += ", fused";
  return text + ")";
}

std::string describe_mismatch(int rank, const Signature& signature, int other_rank,
                              const Signature& other_signature) {
  const auto side = [](int who, const Signature& what) {
    return fmt::format("rank {} called {}", who, describe(what));
  };
  const std::string own = side(rank, signature);
  const std::string other = side(other_rank, other_signature);
  std::string text = rank < other_rank ? own + ", but " + other : other + ", but " + own;
  const ComposedCall composed = ComposedCall::of(signature);
  const ComposedCall other_composed = ComposedCall::of(other_signature);
  if (composed.kind != other_composed.kind ||
      (composed.has_root() && composed.argument != other_composed.argument) ||
      (composed.is_scan() && composed.op() != other_composed.op()))
    return text;
  if (even_form(signature.collective()) != signature.collective() &&
      signature.collective() == other_signature.collective() &&
      (signature.elements() != other_signature.elements() ||
       signature.detail() != other_signature.detail())) {
    text += "; their blocks' counts differ";
  }
  if (signature.is_bucket() && other_signature.is_bucket() &&
      signature.detail() != other_signature.detail())
    text += "; their nodes differ in size, order or root";
  return text;
}

}  // namespace plait
