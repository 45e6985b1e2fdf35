#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "interfaces/device/device.hpp"

namespace plait {

class Registry;

/// A runtime's devices. `cpu` is made at once, and any other when it is first asked for.
/// Thread-safe.
class Devices {
 public:
  /// The registry must have `cpu`, and outlive this.
  Devices(const Registry& registry, Scheduler& scheduler, const DeviceProfile& host);

  /// By id.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  /// These throw an `invalid_argument` error that lists the devices, if there is no such one.
  [[nodiscard]] DeviceId id_of(std::string_view name) const;
  [[nodiscard]] const std::string& name_of(DeviceId id) const;
  Device& operator[](DeviceId id);
  Device& operator[](std::string_view name) { return (*this)[id_of(name)]; }

 private:
  struct Slot {
    std::mutex mutex;
    std::unique_ptr<Device> device;
  };

  const Registry& registry_;
  Scheduler& scheduler_;
  DeviceProfile host_;
  std::vector<std::string> names_;
  std::vector<Slot> slots_;
};

}  // namespace plait
