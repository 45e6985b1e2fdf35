#pragma once

#include <memory>

#include "components/dispatcher/experts/channels.hpp"
#include "interfaces/collective/executable.hpp"

namespace plait::experts {

/// What serves a group's dispatches, or its combines, of any type, in the host's memory. Its links
/// need not be open yet.
std::shared_ptr<Executable> make_exchange(Collective collective, std::shared_ptr<Group> group,
                                          Relays relays, std::size_t frame_bytes,
                                          LinkWrapper wrap_link);

/// Has `exchange` work on copies of those of a call's buffers that are in the device's memory.
std::shared_ptr<Executable> stage_through_host(std::shared_ptr<Executable> exchange, Device& device,
                                               Device& host);

}  // namespace plait::experts
