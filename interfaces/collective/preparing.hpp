#pragma once

// For those who ask the dispatcher to prepare a call.

#include <memory>

#include "interfaces/collective/executable_cache.hpp"
#include "interfaces/collective/marshalling.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/stream/call_order.hpp"

namespace plait {

/// All of the request but its group.
void encode(const CallKind& kind, schema::Prepare::Builder request);

/// `executable` is the one that the reply names.
ExecutableCache::Entry cache_entry(const CallKind& kind, schema::Prepare::Reply::Reader reply,
                                   std::shared_ptr<Executable> executable);

/// What to throw when a call cannot be prepared. Unless the caller is at fault it fails the group,
/// whose other ranks would wait for a call that is not coming.
Error fail_to_prepare(Collective collective, const Group& group, CallOrder& order,
                      const Error& cause);

}  // namespace plait
