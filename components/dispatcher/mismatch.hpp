#pragma once

#include <fmt/format.h>

#include "interfaces/collective/group.hpp"

namespace plait {

/// For a call that finds a peer's frame with another signature.
inline Error mismatch_of(const Group& group, const Signature& call, int peer,
                         const Signature& found) {
  // The frame may be left over from an earlier call, which this rank made differently.
  const Signature own =
      found.number == call.number ? call : group.calls().find(found.number).value_or(call);
  return {ErrorKind::mismatch,
          fmt::format("on group \"{}\", {}", group.name(),
                      describe_mismatch(group.rank(), own == found ? call : own, peer, found))};
}

}  // namespace plait
