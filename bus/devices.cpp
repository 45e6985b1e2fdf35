#include "bus/devices.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bus/registry.hpp"
#include "plait/error.hpp"

namespace plait {

Devices::Devices(const Registry& registry, Scheduler& scheduler, const DeviceProfile& host)
    : registry_(registry),
      scheduler_(scheduler),
      host_(host),
      names_{registry.devices().label("cpu").name},
      slots_(registry.devices().labels().size()) {
  for (const Label& label : registry.devices().labels()) {
    if (label.name != names_.front()) names_.push_back(label.name);
  }
  if (!(*this)[DeviceId::cpu].is_host()) {
    throw Error(ErrorKind::invalid_argument,
                "the device \"cpu\" needs the host's memory; add this one under another name");
  }
}

DeviceId Devices::id_of(std::string_view name) const {
  const auto found = std::ranges::find(names_, registry_.devices().label(name).name);
  return static_cast<DeviceId>(found - names_.begin());
}

const std::string& Devices::name_of(DeviceId id) const {
  const auto index = static_cast<std::size_t>(id);
  if (index < names_.size()) return names_[index];
  throw Error(ErrorKind::invalid_argument,
              fmt::format("there is no device {}; from 0, this runtime's are {}", index,
                          fmt::join(names_, ", ")));
}

Device& Devices::operator[](DeviceId id) {
  const std::string& name = name_of(id);
  Slot& slot = slots_[static_cast<std::size_t>(id)];
  const std::scoped_lock lock(slot.mutex);
  if (!slot.device) slot.device = registry_.devices()[name]->make(scheduler_, host_);
  if (!slot.device)
    throw Error(ErrorKind::internal, fmt::format("the part \"{}\" made no device", name));
  return *slot.device;
}

}  // namespace plait
