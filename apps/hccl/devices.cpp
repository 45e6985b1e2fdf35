#include "apps/hccl/devices.hpp"

#include <cstdlib>
#include <sstream>

#include "apps/hccl/boundary.hpp"
#include "apps/hccl/streams.hpp"

namespace plait::hccl {
namespace {

thread_local std::int32_t device_of_thread = 0;

std::int32_t device_count() {
  const char* setting = std::getenv("PLAIT_DEVICES");
  if (setting == nullptr || *setting == '\0') return 8;
  std::istringstream text(setting);
  std::int32_t count = 0;
  require(text >> count && (text >> std::ws).eof() && count > 0,
          "PLAIT_DEVICES is \"{}\"; give a whole number from 1", setting);
  return count;
}

}  // namespace

void check_device(std::int32_t device) {
  const std::int32_t count = device_count();
  require(device >= 0 && device < count,
          "there is no device {}: they are 0 to {}, and PLAIT_DEVICES sets their count", device,
          count - 1);
}

std::int32_t current_device() { return device_of_thread; }

}  // namespace plait::hccl

using namespace plait::hccl;

aclError aclrtGetDeviceCount(uint32_t* count) {
  return as_acl_call(__func__, [&] { *non_null(count, "count") = device_count(); });
}

aclError aclrtSetDevice(int32_t device) {
  return as_acl_call(__func__, [&] {
    check_device(device);
    device_of_thread = device;
  });
}

aclError aclrtGetDevice(int32_t* device) {
  return as_acl_call(__func__, [&] { *non_null(device, "device") = current_device(); });
}

aclError aclrtResetDevice(int32_t device) {
  return as_acl_call(__func__, [&] {
    check_device(device);
    synchronize_default_stream(device);
  });
}

const char* aclrtGetSocName() { return "Plait"; }

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
  return as_acl_call(__func__, [&] {
    if (number_of(mode) == ACL_RT_OVERFLOW_MODE_SATURATION)
      throw Refusal(HCCL_E_NOT_SUPPORT, "floats overflow to infinity here, and cannot saturate");
    require(number_of(mode) == ACL_RT_OVERFLOW_MODE_INFNAN,
            "the mode is {}; give ACL_RT_OVERFLOW_MODE_INFNAN", number_of(mode));
  });
}
