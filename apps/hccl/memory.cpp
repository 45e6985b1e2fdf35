// Device and host memory are both Plait's shared memory, and differ only in who may free them,
// unless a setting names a device.

#include "apps/hccl/memory.hpp"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <map>
#include <mutex>

#include "apps/hccl/boundary.hpp"
#include "apps/hccl/process_runtime.hpp"
#include "plait/error.hpp"

namespace plait::hccl {
namespace {

/// Empty for the host's memory.
std::string_view chosen_device() {
  const char* setting = std::getenv("PLAIT_HCCL_DEVICE");
  return setting == nullptr || std::strcmp(setting, "cpu") == 0 ? "" : setting;
}

/// The live allocations of one allocating function.
class Allocations {
 public:
  explicit Allocations(const char* function) : function_(function) {}

  void allocate(void** result, std::size_t bytes, std::string_view device = {}) {
    *non_null(result, "memory") = nullptr;
    require(bytes > 0, "the size is 0; ask for at least one byte");
    const SharedRuntime runtime = process_runtime();
    Allocation made;
    try {
      if (device.empty()) {
        made.shared = runtime->allocate(bytes);
      } else {
        made = {.runtime = runtime, .on_device = runtime->allocate_on(device, bytes)};
        has_devices_ = true;
      }
    } catch (const Error& error) {
      require(device.empty() || error.kind() != ErrorKind::invalid_argument,
              "PLAIT_HCCL_DEVICE: {}", error.what());
      throw Shortage(error.what());
    }
    void* const address = device.empty() ? made.shared.data() : made.on_device.data();
    const std::scoped_lock lock(mutex_);
    live_.emplace(address, std::move(made));
    *result = address;
  }

  void free(void* memory) {
    std::unique_lock lock(mutex_);
    const auto freed = live_.extract(non_null(memory, "memory"));
    lock.unlock();  // Returning the pages takes long.
    require(!freed.empty(), "{} is not from {}, or has been freed", memory, function_);
  }

  /// Refuses bytes that run past the end of a device's allocation.
  DeviceId device_of(const void* address, std::size_t bytes) {
    if (!has_devices_) return DeviceId::cpu;
    const std::scoped_lock lock(mutex_);
    const auto found = live_.lower_bound(address);
    if (found == live_.end()) return DeviceId::cpu;
    const DeviceMemory& memory = found->second.on_device;
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(found->first);
    if (offset >= memory.size()) return DeviceId::cpu;
    require(bytes <= memory.size() - offset,
            "{} bytes from byte {} do not fit into an allocation of {}", bytes, offset,
            memory.size());
    return memory.device();
  }

 private:
  /// It has one of the two memories. A device's is of use only with its own runtime.
  struct Allocation {
    SharedRuntime runtime = {};
    DeviceMemory on_device = {};
    SharedMemory shared = {};
  };

  const char* function_;
  std::atomic<bool> has_devices_ = false;
  std::mutex mutex_;
  std::map<const void*, Allocation, std::greater<>> live_;
};

// Never destroyed, since other threads may go on using their memory during `exit`.
Allocations& device_memory() {
  static auto* const allocations = new Allocations("aclrtMalloc");
  return *allocations;
}

Allocations& host_memory() {
  static auto* const allocations = new Allocations("aclrtMallocHost");
  return *allocations;
}

std::size_t bytes_in_meminfo(const std::string& key) {
  std::ifstream file("/proc/meminfo");
  std::string name;
  for (std::size_t kib = 0; file >> name >> kib;
       file.ignore(std::numeric_limits<int>::max(), '\n')) {
    if (name == key + ':') return kib << 10U;
  }
  throw Refusal(HCCL_E_SYSCALL, fmt::format("cannot read {} from /proc/meminfo", key));
}

}  // namespace

DeviceId device_of(const void* address, std::size_t bytes) {
  return device_memory().device_of(address, bytes);
}

}  // namespace plait::hccl

using namespace plait::hccl;

aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy policy) {
  return as_acl_call(__func__, [&] {
    require(number_of(policy) <= ACL_MEM_MALLOC_NORMAL_ONLY,
            "the policy is {}; give ACL_MEM_MALLOC_HUGE_FIRST, _HUGE_ONLY or _NORMAL_ONLY",
            number_of(policy));
    device_memory().allocate(memory, bytes, chosen_device());
  });
}

aclError aclrtFree(void* memory) {
  return as_acl_call(__func__, [&] { device_memory().free(memory); });
}

aclError aclrtMallocHost(void** memory, size_t bytes) {
  return as_acl_call(__func__, [&] { host_memory().allocate(memory, bytes); });
}

aclError aclrtFreeHost(void* memory) {
  return as_acl_call(__func__, [&] { host_memory().free(memory); });
}

aclError aclrtGetMemInfo(aclrtMemAttr kind, size_t* free_bytes, size_t* total_bytes) {
  return as_acl_call(__func__, [&] {
    require(number_of(kind) <= ACL_HBM_MEM_P2P_NORMAL,
            "the kind is {}; give one of aclrtMemAttr, such as ACL_HBM_MEM", number_of(kind));
    non_null(total_bytes, "total_bytes");
    *non_null(free_bytes, "free_bytes") = bytes_in_meminfo("MemAvailable");
    *total_bytes = bytes_in_meminfo("MemTotal");
  });
}
