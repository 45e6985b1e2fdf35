#pragma once

#include "interfaces/collective/topology.hpp"
#include "interfaces/schemas/topology_matcher.capnp.h"

namespace plait {

/// Arranges the ranks into levels, and gives each level a kind of link and a cost.
Topology match(schema::Match::Reader request);

}  // namespace plait
