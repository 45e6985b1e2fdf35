#pragma once

// The calls of CUDA's driver that Plait makes. They are declared here, so that it builds with no
// toolkit; a test compares them with NVIDIA's headers.

#include <array>
#include <cstddef>
#include <cstdint>

namespace plait::cuda {

using Result = int;
/// In the card's memory.
using Address = std::uint64_t;
using Context = struct ContextState*;
using StreamHandle = struct StreamState*;
using EventHandle = struct EventState*;
using Module = struct ModuleState*;
using FunctionHandle = struct FunctionState*;
using Pool = struct PoolState*;
using GraphHandle = struct CapturedState*;
using ExecutableGraph = struct ExecutableGraphState*;
using Uuid = std::array<char, 16>;

struct SharingHandle {
  std::array<char, 64> bytes;
};

struct PoolProperties {
  int allocation_type = 1;  // Pinned.
  int handle_types = 0;
  int location_type = 1;  // A card.
  int card = 0;
  void* security_attributes = nullptr;
  std::array<unsigned char, 64> reserved = {};
};

// Each has its name here, NVIDIA's, and its value.
#define PLAIT_CUDA_CONSTANTS(X)                                                    \
  X(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                    \
  X(not_initialized, CUDA_ERROR_NOT_INITIALIZED, 3)                                \
  X(no_device, CUDA_ERROR_NO_DEVICE, 100)                                          \
  X(not_ready, CUDA_ERROR_NOT_READY, 600)                                          \
  X(implicit_capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                     \
  X(with_peer_access, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                       \
  X(multiprocessor_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)            \
  X(capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)            \
  X(capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)            \
  X(most_shared_memory, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(dynamic_shared_memory, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)     \
  X(pointer_memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                      \
  X(pointer_card, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                          \
  X(host_memory, CU_MEMORYTYPE_HOST, 1)                                            \
  X(card_memory, CU_MEMORYTYPE_DEVICE, 2)                                          \
  X(mapped_for_the_card, CU_MEMHOSTALLOC_DEVICEMAP, 2)                             \
  X(non_blocking, CU_STREAM_NON_BLOCKING, 1)                                       \
  X(without_timing, CU_EVENT_DISABLE_TIMING, 2)                                    \
  X(relaxed_capture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                            \
  X(release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                       \
  X(parameter_buffer, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                    \
  X(parameter_buffer_size, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)

// Each has its name here, the driver's symbol, and its parameters.
#define PLAIT_CUDA_CALLS(X)                                                                   \
  X(init, cuInit, unsigned)                                                                   \
  X(get_card, cuDeviceGet, int*, int)                                                         \
  X(card_name, cuDeviceGetName, char*, int, int)                                              \
  X(card_uuid, cuDeviceGetUuid_v2, Uuid*, int)                                                \
  X(card_bytes, cuDeviceTotalMem_v2, std::size_t*, int)                                       \
  X(card_attribute, cuDeviceGetAttribute, int*, int, int)                                     \
  X(retain_context, cuDevicePrimaryCtxRetain, Context*, int)                                  \
  X(release_context, cuDevicePrimaryCtxRelease_v2, int)                                       \
  X(current_context, cuCtxGetCurrent, Context*)                                               \
  X(current_card, cuCtxGetDevice, int*)                                                       \
  X(push_context, cuCtxPushCurrent_v2, Context)                                               \
  X(pop_context, cuCtxPopCurrent_v2, Context*)                                                \
  X(memory_info, cuMemGetInfo_v2, std::size_t*, std::size_t*)                                 \
  X(allocate, cuMemAlloc_v2, Address*, std::size_t)                                           \
  X(free, cuMemFree_v2, Address)                                                              \
  X(allocate_pinned, cuMemHostAlloc, void**, std::size_t, unsigned)                           \
  X(free_pinned, cuMemFreeHost, void*)                                                        \
  X(pointer_attributes, cuPointerGetAttributes, unsigned, int*, void**, Address)              \
  X(export_memory, cuIpcGetMemHandle, SharingHandle*, Address)                                \
  X(import_memory, cuIpcOpenMemHandle_v2, Address*, SharingHandle, unsigned)                  \
  X(close_imported, cuIpcCloseMemHandle, Address)                                             \
  X(create_pool, cuMemPoolCreate, Pool*, const PoolProperties*)                               \
  X(destroy_pool, cuMemPoolDestroy, Pool)                                                     \
  X(set_pool_attribute, cuMemPoolSetAttribute, Pool, int, void*)                              \
  X(trim_pool, cuMemPoolTrimTo, Pool, std::size_t)                                            \
  X(allocate_on_stream, cuMemAllocFromPoolAsync, Address*, std::size_t, Pool, StreamHandle)   \
  X(free_on_stream, cuMemFreeAsync, Address, StreamHandle)                                    \
  X(copy, cuMemcpyAsync, Address, Address, std::size_t, StreamHandle)                         \
  X(create_stream, cuStreamCreate, StreamHandle*, unsigned)                                   \
  X(destroy_stream, cuStreamDestroy_v2, StreamHandle)                                         \
  X(query_stream, cuStreamQuery, StreamHandle)                                                \
  X(synchronize_stream, cuStreamSynchronize, StreamHandle)                                    \
  X(wait_for_event, cuStreamWaitEvent, StreamHandle, EventHandle, unsigned)                   \
  X(call_on_host, cuLaunchHostFunc, StreamHandle, void (*)(void*), void*)                     \
  X(create_event, cuEventCreate, EventHandle*, unsigned)                                      \
  X(destroy_event, cuEventDestroy_v2, EventHandle)                                            \
  X(record_event, cuEventRecord, EventHandle, StreamHandle)                                   \
  X(query_event, cuEventQuery, EventHandle)                                                   \
  X(load_module, cuModuleLoadData, Module*, const void*)                                      \
  X(unload_module, cuModuleUnload, Module)                                                    \
  X(find_function, cuModuleGetFunction, FunctionHandle*, Module, const char*)                 \
  X(set_function_attribute, cuFuncSetAttribute, FunctionHandle, int, int)                     \
  X(launch, cuLaunchKernel, FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned, StreamHandle, void**, void**)                                         \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, int*)                           \
  X(capture_status, cuStreamIsCapturing, StreamHandle, int*)                                  \
  X(begin_capture, cuStreamBeginCapture_v2, StreamHandle, int)                                \
  X(end_capture, cuStreamEndCapture, StreamHandle, GraphHandle*)                              \
  X(instantiate_graph, cuGraphInstantiateWithFlags, ExecutableGraph*, GraphHandle,            \
    unsigned long long)                                                                       \
  X(destroy_graph, cuGraphDestroy, GraphHandle)                                               \
  X(launch_graph, cuGraphLaunch, ExecutableGraph, StreamHandle)                               \
  X(destroy_executable_graph, cuGraphExecDestroy, ExecutableGraph)

#define PLAIT_CUDA_CONSTANT(name, original, value) inline constexpr int name = value;
PLAIT_CUDA_CONSTANTS(PLAIT_CUDA_CONSTANT)
#undef PLAIT_CUDA_CONSTANT

/// A `system` error with the driver's own words.
[[noreturn]] void throw_driver_error(const char* symbol, Result result);

template <class... Parameters>
struct DriverCall {
  const char* symbol;
  Result (*attempt)(Parameters...) = nullptr;

  void operator()(Parameters... arguments) const {
    if (const Result result = attempt(arguments...); result != 0)
      throw_driver_error(symbol, result);
  }
};

struct Driver {
  /// Of CUDA, as in 12040 for 12.4.
  int version = 0;
#define PLAIT_CUDA_CALL(name, symbol, ...) DriverCall<__VA_ARGS__> name{#symbol};
  PLAIT_CUDA_CALLS(PLAIT_CUDA_CALL)
#undef PLAIT_CUDA_CALL
};

/// Loads and starts it at the first call. Throws an error that says what to do if there is no
/// driver, too old a one or no card, or if this is a forked child.
const Driver& driver();

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace plait::cuda
