#include "platform/devices/builtin_devices.hpp"

#include "platform/devices/cpu/cpu_device.hpp"
#include "platform/devices/cuda/cuda_device.hpp"
#include "platform/devices/reference/reference_device.hpp"

namespace plait {
namespace {

template <class Made>
std::unique_ptr<Device> make_device(Scheduler& scheduler, const DeviceProfile& host) {
  return std::make_unique<Made>(host, scheduler);
}

}  // namespace

std::vector<DeviceType> builtin_devices() {
  // In the order of `DeviceId`.
  return {{"cpu", make_device<CpuDevice>},
          {"reference", make_device<ReferenceDevice>},
          {"cuda", make_device<cuda::CudaDevice>}};
}

}  // namespace plait
