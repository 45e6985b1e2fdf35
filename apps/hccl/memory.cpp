// Device and host memory are both Plait's shared memory. They differ in who may free them.

#include <cstring>
#include <mutex>
#include <unordered_map>

#include "apps/hccl/boundary.hpp"
#include "apps/hccl/process_runtime.hpp"
#include "plait/error.hpp"

namespace plait::hccl {
namespace {

/// The live allocations of one allocating function.
class Allocations {
 public:
  explicit Allocations(const char* function) : function_(function) {}

  void allocate(void** result, std::size_t bytes) {
    *non_null(result, "memory") = nullptr;
    require(bytes > 0, "the size is 0; ask for at least one byte");
    const SharedRuntime runtime = process_runtime();
    try {
      const SharedMemory memory = runtime->allocate(bytes);
      const std::scoped_lock lock(mutex_);
      *result = live_.emplace(memory.data(), memory).first->first;
    } catch (const Error& error) {
      throw Refusal(HCCL_E_MEMORY, error.what());
    }
  }

  void free(void* memory) {
    std::unique_lock lock(mutex_);
    const auto freed = live_.extract(non_null(memory, "memory"));
    lock.unlock();  // Returning the pages takes long.
    require(!freed.empty(), "{} is not from {}, or has been freed", memory, function_);
  }

 private:
  const char* function_;
  std::mutex mutex_;
  std::unordered_map<void*, SharedMemory> live_;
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

}  // namespace
}  // namespace plait::hccl

using namespace plait::hccl;

aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy policy) {
  return as_acl_call(__func__, [&] {
    require(number_of(policy) <= ACL_MEM_MALLOC_NORMAL_ONLY,
            "the policy is {}; give ACL_MEM_MALLOC_HUGE_FIRST, _HUGE_ONLY or _NORMAL_ONLY",
            number_of(policy));
    device_memory().allocate(memory, bytes);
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

aclError aclrtMemcpy(void* destination, size_t destination_bytes, const void* source, size_t bytes,
                     aclrtMemcpyKind kind) {
  return as_acl_call(__func__, [&] {
    require(number_of(kind) <= ACL_MEMCPY_DEVICE_TO_DEVICE,
            "the kind is {}; give ACL_MEMCPY_HOST_TO_HOST, _HOST_TO_DEVICE, _DEVICE_TO_HOST or "
            "_DEVICE_TO_DEVICE",
            number_of(kind));
    require(bytes <= destination_bytes, "{} bytes do not fit into a destination of {}", bytes,
            destination_bytes);
    if (bytes == 0) return;
    std::memmove(non_null(destination, "destination"), non_null(source, "source"), bytes);
  });
}
