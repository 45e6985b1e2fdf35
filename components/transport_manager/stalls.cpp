#include "components/transport_manager/stalls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interfaces/collective/encoding.hpp"

namespace plait {

void Stalls::report(int rank, const Signature& signature) {
  // When one rank is late, all others stall alike, and one notice of that is enough.
  if (group_.failed() || std::ranges::find(stalls_, signature, &Stall::signature) != stalls_.end())
    return;
  if (stalls_.size() == CallLog::length) stalls_.pop_front();
  stalls_.push_back({rank, signature});
  channel_.tell_neighbours([&](schema::Notice::Builder notice) {
    notice.setRank(rank);
    encode(signature, notice.initStalled());
  });
  compare();
}

// The log loses a call that has many others queued behind it.
std::optional<Signature> Stalls::own_stall(std::uint32_t number) const {
  const auto own = std::ranges::find_if(stalls_, [&](const Stall& stall) {
    return stall.rank == group_.rank() && stall.signature.number == number;
  });
  return own == stalls_.end() ? std::nullopt : std::optional(own->signature);
}

// A call that this rank has yet to make may never block, so nothing but a timer would get it
// compared.
void Stalls::compare() {
  context_.cancel(compare_again_);
  bool any_ahead = false;
  for (Stall& stall : stalls_) {
    const bool ahead = group_.calls().is_ahead(stall.signature.number);
    any_ahead = any_ahead || ahead;
    if (ahead || stall.compared) continue;
    auto own = group_.calls().find(stall.signature.number);
    if (!own) own = own_stall(stall.signature.number);
    stall.compared = own.has_value();
    if (own && *own != stall.signature) {
      channel_.fail(
          {ErrorKind::mismatch,
           fmt::format("on group \"{}\", {}", group_.name(),
                       describe_mismatch(group_.rank(), *own, stall.rank, stall.signature))});
    }
  }
  if (any_ahead && !group_.failed())
    compare_again_ = context_.after(Milliseconds(200), [this] { compare(); });
}

}  // namespace plait
