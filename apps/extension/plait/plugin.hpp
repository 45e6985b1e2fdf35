#pragma once

// For adding or replacing an algorithm, an operator, a pass, a tiling strategy, a link or a device.
// See docs/extending.md.

#include <functional>
#include <utility>

#include "bus/interface_version.hpp"
#include "bus/registry.hpp"
#include "interfaces/collective/algorithm.hpp"
#include "interfaces/collective/codec.hpp"
#include "interfaces/collective/link_driver.hpp"
#include "interfaces/device/device.hpp"
#include "interfaces/graph/inference.hpp"
#include "interfaces/graph/kernel.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/pass.hpp"
#include "interfaces/graph/printing.hpp"
#include "interfaces/graph/usage.hpp"
#include "plait/runtime.hpp"

extern "C" PLAIT_API const char* plait_interface_version();
extern "C" PLAIT_API void plait_plugin(plait::Registry& registry);

/// Heads the one function of a plugin, which runs for each runtime that starts:
///
///     PLAIT_PLUGIN(registry) { registry.add(std::make_shared<Tree>()); }
#define PLAIT_PLUGIN(registry)                                              \
  const char* plait_interface_version() { return PLAIT_INTERFACE_VERSION; } \
  void plait_plugin(plait::Registry&(registry))

namespace plait {

/// The same in the host's own code, for `RuntimeOptions::extensions`.
inline Extension extension(std::function<void(Registry&)> change) {
  return {PLAIT_INTERFACE_VERSION, std::move(change)};
}

}  // namespace plait
