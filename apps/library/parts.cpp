#include "apps/library/parts.hpp"

#include "bus/plugins.hpp"
#include "components/collective_planner/collective_planner.hpp"
#include "components/dispatcher/dispatcher.hpp"
#include "components/graph_optimizer/graph_optimizer.hpp"
#include "components/stream_manager/stream_manager.hpp"
#include "components/tiling_service/tiling_service.hpp"
#include "components/topology_matcher/topology_matcher.hpp"
#include "components/transport_manager/transport_manager.hpp"
#include "interfaces/host/text.hpp"
#include "platform/devices/builtin_devices.hpp"
#include "platform/os/variables.hpp"

#include <sys/auxv.h>

namespace plait {

Registry parts_for(const RuntimeOptions& options) {
  Registry registry;
  for (const DeviceType& device : builtin_devices()) registry.add(device);
  add_topology_matcher(registry);
  add_collective_planner(registry);
  add_transport_manager(registry);
  add_stream_manager(registry);
  add_dispatcher(registry);
  add_tiling_service(registry);
  add_graph_optimizer(registry);

  // A set-user-ID host must not run code that its caller names.
  const bool is_privileged = ::getauxval(AT_SECURE) != 0;
  const std::string paths = is_privileged ? "" : variable("PLAIT_PLUGINS").value_or("");
  for (const std::string_view path : split(paths, ':')) load_plugin(registry, std::string(path));
  for (const std::string& path : options.plugins) load_plugin(registry, path);
  for (const Extension& extension : options.extensions) apply(registry, extension);
  return registry;
}

}  // namespace plait
