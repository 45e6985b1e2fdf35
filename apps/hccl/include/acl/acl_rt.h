/* ACL's devices, memory, streams and events, on Plait. A device is a number, and its memory is the
 * host's.
 *
 * Thread safety: any function, from any thread, at any time. */

#ifndef PLAIT_ACL_ACL_RT_H
#define PLAIT_ACL_ACL_RT_H

/* NOLINTBEGIN(readability-identifier-naming,modernize-*): this is C, with ACL's names. */

#include "acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Devices */

typedef enum aclrtFloatOverflowMode {
  ACL_RT_OVERFLOW_MODE_SATURATION,
  ACL_RT_OVERFLOW_MODE_INFNAN,
  ACL_RT_OVERFLOW_MODE_UNDEF
} aclrtFloatOverflowMode;

/* PLAIT_DEVICES, or 8. */
aclError aclrtGetDeviceCount(uint32_t* count);
/* A thread's device is 0 until it sets one. It only chooses the default stream: memory, other
 * streams and communicators belong to the process. */
aclError aclrtSetDevice(int32_t device);
aclError aclrtGetDevice(int32_t* device);
/* Waits for the device's default stream, and frees nothing. */
aclError aclrtResetDevice(int32_t device);
/* "Plait". */
const char* aclrtGetSocName(void);
/* Floats overflow to infinity, so only ACL_RT_OVERFLOW_MODE_INFNAN is supported. */
aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode);

/* Memory */

/* All three give the same memory. */
typedef enum aclrtMemMallocPolicy {
  ACL_MEM_MALLOC_HUGE_FIRST,
  ACL_MEM_MALLOC_HUGE_ONLY,
  ACL_MEM_MALLOC_NORMAL_ONLY
} aclrtMemMallocPolicy;

/* All four copy alike. */
typedef enum aclrtMemcpyKind {
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE
} aclrtMemcpyKind;

/* All stand for the host's memory. */
typedef enum aclrtMemAttr {
  ACL_DDR_MEM,
  ACL_HBM_MEM,
  ACL_DDR_MEM_HUGE,
  ACL_DDR_MEM_NORMAL,
  ACL_HBM_MEM_HUGE,
  ACL_HBM_MEM_NORMAL,
  ACL_DDR_MEM_P2P_HUGE,
  ACL_DDR_MEM_P2P_NORMAL,
  ACL_HBM_MEM_P2P_HUGE,
  ACL_HBM_MEM_P2P_NORMAL
} aclrtMemAttr;

/* Zeroed, page-aligned memory, which the ranks of one host read in place. */
aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy policy);
aclError aclrtFree(void* memory);
aclError aclrtMallocHost(void** memory, size_t bytes);
aclError aclrtFreeHost(void* memory);
/* Of the whole host. */
aclError aclrtGetMemInfo(aclrtMemAttr kind, size_t* free_bytes, size_t* total_bytes);

/* These two are done when they return, and wait for no stream. */
aclError aclrtMemset(void* destination, size_t destination_bytes, int32_t value, size_t bytes);
aclError aclrtMemcpy(void* destination, size_t destination_bytes, const void* source, size_t bytes,
                     aclrtMemcpyKind kind);
/* Copies when the stream comes to it. The source and the destination must not overlap. */
aclError aclrtMemcpyAsync(void* destination, size_t destination_bytes, const void* source,
                          size_t bytes, aclrtMemcpyKind kind, aclrtStream stream);

/* Mapped memory: a program reserves addresses, allocates physical memory, and maps it there. Sizes
 * are rounded up to whole pages, and flags are ignored. */

typedef void* aclrtDrvMemHandle;

typedef enum aclrtMemHandleType { ACL_MEM_HANDLE_TYPE_NONE } aclrtMemHandleType;
typedef enum aclrtMemAllocationType { ACL_MEM_ALLOCATION_TYPE_PINNED } aclrtMemAllocationType;
typedef enum aclrtMemLocationType {
  ACL_MEM_LOCATION_TYPE_HOST,
  ACL_MEM_LOCATION_TYPE_DEVICE
} aclrtMemLocationType;
typedef enum aclrtMemGranularityOptions {
  ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM,
  ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED
} aclrtMemGranularityOptions;

typedef struct aclrtMemLocation {
  uint32_t id;
  aclrtMemLocationType type;
} aclrtMemLocation;

/* Whatever these say, the memory is the host's. */
typedef struct aclrtPhysicalMemProp {
  aclrtMemHandleType handleType;
  aclrtMemAllocationType allocationType;
  aclrtMemAttr memAttr;
  aclrtMemLocation location;
  uint64_t reserve;
} aclrtPhysicalMemProp;

/* The size of a page. */
aclError aclrtMemGetAllocationGranularity(const aclrtPhysicalMemProp* properties,
                                          aclrtMemGranularityOptions option, size_t* bytes);
/* The alignment is 0 or a power of 2. A hint that is not null is the very address to reserve. */
aclError aclrtReserveMemAddress(void** address, size_t bytes, size_t alignment, void* hint,
                                uint64_t flags);
/* Also unmaps what is still mapped there. */
aclError aclrtReleaseMemAddress(void* address);
/* Zeroed. It lives until it is freed and no longer mapped. */
aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t bytes,
                             const aclrtPhysicalMemProp* properties, uint64_t flags);
aclError aclrtFreePhysical(aclrtDrvMemHandle handle);
aclError aclrtMapMem(void* address, size_t bytes, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t flags);
aclError aclrtUnmapMem(void* address);

/* Streams */

#define ACL_CONTINUE_ON_FAILURE 0U
#define ACL_STOP_ON_FAILURE 1U

aclError aclrtCreateStream(aclrtStream* stream);
/* Waits for all that is queued. After a call has failed, its stream takes no more until this has
 * reported it. */
aclError aclrtSynchronizeStream(aclrtStream stream);
/* Synchronizes first. The stream is gone even if that fails. */
aclError aclrtDestroyStream(aclrtStream stream);
/* Takes either mode, but a stream always stops at a failure. */
aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode);

/* Events. Every event keeps time, and can order streams. */

#define ACL_EVENT_SYNC 0x1U
#define ACL_EVENT_CAPTURE_STREAM_PROGRESS 0x2U
#define ACL_EVENT_TIME_LINE 0x8U

aclError aclrtCreateEvent(aclrtEvent* event);
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flags);
/* Fails the streams that still wait for the event to be recorded. */
aclError aclrtDestroyEvent(aclrtEvent event);
/* Makes the event stand for all that is queued on the stream now. */
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
/* Holds back what is queued from now on, until the event's latest record completes. With no record,
 * the stream goes on, unless the event has the flag ACL_EVENT_SYNC: then it waits for the next
 * record. */
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
/* Later waits no longer see the record that the earlier ones wait for. */
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream);
/* Waits for the latest record, if there is one. */
aclError aclrtSynchronizeEvent(aclrtEvent event);
/* Between the moments at which their streams reached them. Both must have completed. */
aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming,modernize-*) */

#endif
