#pragma once

#include <functional>
#include <memory>
#include <string>

#include "bus/actor.hpp"
#include "components/transport_manager/rendezvous/store_client.hpp"
#include "interfaces/collective/rendezvous.hpp"
#include "interfaces/schemas/transport_manager.capnp.h"

namespace plait {

/// Starts to serve a store at the address, or throws.
using StoreOpener =
    std::function<HostedStore(const std::string& address, const MeetingPoint& point)>;

/// It does not block. `since` is when this runtime started.
std::shared_ptr<Rendezvous> open_rendezvous(Context& context,
                                            schema::OpenRendezvous::Reader request,
                                            const StoreOpener& open_store, TimePoint since);

}  // namespace plait
