#pragma once

#include "bus/registry.hpp"
#include "plait/runtime.hpp"

namespace plait {

/// Plait's own parts, as the plugins and then the extensions have changed them.
Registry parts_for(const RuntimeOptions& options);

}  // namespace plait
