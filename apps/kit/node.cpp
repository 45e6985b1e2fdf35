#include "apps/kit/node.hpp"

#include "platform/devices/builtin_devices.hpp"
#include "platform/os/shared_heap.hpp"

namespace plait::kit {
namespace {

Registry with_devices(Registry parts) {
  for (const DeviceType& device : builtin_devices()) {
    if (!parts.devices().has(device.name)) parts.add(device);
  }
  return parts;
}

}  // namespace

Node::Node(Registry parts, Scheduler& scheduler, Network& network, const DeviceProfile& profile)
    : registry(with_devices(std::move(parts))),
      heap(std::make_shared<SharedHeap>()),
      devices(registry, scheduler, profile),
      bus({.device = devices[DeviceId::cpu],
           .devices = devices,
           .scheduler = scheduler,
           .tracer = nullptr,
           .heap = *heap,
           .network = network,
           .handles = handles,
           .log = log,
           .registry = registry}) {}

}  // namespace plait::kit
