#include "interfaces/collective/signature.hpp"

#include <fmt/format.h>

namespace plait {

std::string describe(const Signature& signature) {
  const Collective collective = signature.collective();
  std::string text = fmt::format("{} #{}", name_of(collective), signature.number);
  if (collective >= Collective::barrier) return text;
  text += fmt::format(" ({} {}", signature.elements(),
                      describe_type(signature.type(), signature.foreign()));
  if (reduces(collective)) text += fmt::format(", {}", name_of(signature.op()));
  if (signature.names_root()) text += fmt::format(", root {}", signature.detail());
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
