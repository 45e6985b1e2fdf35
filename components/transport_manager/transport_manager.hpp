#pragma once

#include <memory>

namespace plait {

class Actor;
class Context;

/// Owns every socket: the built-in store, the control channels, and the opening of links.
std::unique_ptr<Actor> make_transport_manager(Context& context);

}  // namespace plait
