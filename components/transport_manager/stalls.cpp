#include "components/transport_manager/stalls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interfaces/encoding.hpp"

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

// A call that this rank has yet to make may never block, so nothing but a timer would get it
// compared.
void Stalls::compare() {
  context_.cancel(compare_again_);
  bool any_ahead = false;
  for (Stall& stall : stalls_) {
    const bool ahead = group_.calls().is_ahead(stall.signature.number);
    any_ahead = any_ahead || ahead;
    if (ahead || std::exchange(stall.compared, true)) continue;
    const auto own = group_.calls().find(stall.signature.number);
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
