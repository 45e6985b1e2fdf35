#pragma once

// For writing an actor: one of the host's own, or a replacement for a component. Each component's
// messages are in its schema, and the objects that they name are declared here.

#include "bus/actor.hpp"
#include "bus/host.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/executable.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/collective/rendezvous.hpp"
#include "interfaces/graph/executable.hpp"
#include "interfaces/graph/tiling_encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/schemas/graph_optimizer.capnp.h"
#include "interfaces/schemas/stream_manager.capnp.h"
#include "interfaces/stream/call_order.hpp"
#include "plait/plugin.hpp"
