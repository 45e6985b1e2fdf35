#pragma once

#include <string>

#include "bus/registry.hpp"
#include "plait/runtime.hpp"

namespace plait {

/// That of the headers which this Plait was built from.
std::string interface_version();

/// Has the shared object at `path` make its changes, unless it has already. It stays loaded.
void load_plugin(Registry& registry, const std::string& path);

/// The same for the host's own code.
void apply(Registry& registry, const Extension& extension);

}  // namespace plait
