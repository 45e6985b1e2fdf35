#pragma once

#include "interfaces/schemas/topology_matcher.capnp.h"

namespace plait {

/// Where this process is.
void locate(schema::Whereabouts::Builder into);

}  // namespace plait
