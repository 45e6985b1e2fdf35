#include "apps/kit/node.hpp"

#include "platform/devices/cpu/cpu_device.hpp"

namespace plait::kit {

Node::Node(Registry parts, Scheduler& scheduler, Network& network, const DeviceProfile& profile)
    : registry(std::move(parts)),
      device(std::make_unique<CpuDevice>(profile, scheduler)),
      bus({.device = *device,
           .network = network,
           .handles = handles,
           .log = log,
           .registry = registry}) {}

}  // namespace plait::kit
