#pragma once

namespace plait {

class Registry;

/// Owns every socket: the built-in store, the control channels, and the opening of links.
void add_transport_manager(Registry& registry);

}  // namespace plait
