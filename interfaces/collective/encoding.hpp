#pragma once

// Between messages and the plain structs that running code uses. A long-lived Cap'n Proto reader
// would hit its traversal limit, so nothing keeps one on the path of a call.

#include "interfaces/collective/plan.hpp"
#include "interfaces/collective/signature.hpp"
#include "interfaces/collective/topology.hpp"
#include "interfaces/schemas/bus.capnp.h"
#include "interfaces/schemas/collective_planner.capnp.h"
#include "interfaces/schemas/topology_matcher.capnp.h"
#include "interfaces/schemas/transport_manager.capnp.h"
#include "plait/error.hpp"

namespace plait {

void encode(const Plan& plan, schema::Plan::Builder into);
Plan decode(schema::Plan::Reader from);

using SuperPodList = capnp::List<capnp::List<capnp::List<std::int32_t>>>;
/// `into` has the size of `pods`.
void encode(const std::vector<Topology::SuperPod>& pods, SuperPodList::Builder into);
std::vector<Topology::SuperPod> decode(SuperPodList::Reader from);

void encode(const Topology& topology, schema::Topology::Builder into);
Topology decode(schema::Topology::Reader from);

void encode(const Signature& signature, schema::Signature::Builder into);
Signature decode(schema::Signature::Reader from);

void encode(const Error& error, schema::Failure::Builder into);
Error decode(schema::Failure::Reader from);

}  // namespace plait
