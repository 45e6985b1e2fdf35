#pragma once

// The level inside a server. These set `Topology::sockets` and what goes with it. A server is
// divided only if that can save something: if it has several parts, and one of them has several
// ranks.

#include <cstdint>

#include "interfaces/collective/topology.hpp"
#include "interfaces/schemas/topology_matcher.capnp.h"

namespace plait {

/// By sockets, or on one socket by NUMA nodes; but only if each rank is pinned to one.
void find_sockets(Topology& topology, capnp::List<schema::Whereabouts>::Reader ranks);

/// Gives each socket an equal run of its server's ranks.
void assume_sockets(Topology& topology, std::uint32_t sockets);

}  // namespace plait
