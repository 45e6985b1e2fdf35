/* The calls of ACL that a program for HCCL needs, on Plait. A device is a number, and its memory is
 * the host's.
 *
 * Thread safety: any function, from any thread, at any time. */

#ifndef PLAIT_ACL_ACL_H
#define PLAIT_ACL_ACL_H

/* NOLINTBEGIN(readability-identifier-naming,modernize-*): this is C, with ACL's names. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int aclError;
enum {
  ACL_SUCCESS = 0,
  ACL_ERROR_NONE = 0,
  ACL_ERROR_INVALID_PARAM = 100000, /* The call was refused and had no effect. */
  ACL_ERROR_BAD_ALLOC = 200000,
  ACL_ERROR_FAILURE = 500001 /* A queued call failed, or the machine refused something. */
};

typedef void* aclrtStream;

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

/* Optional, and may be repeated. The file is not read. */
aclError aclInit(const char* config_path);
/* After the last of as many calls as of aclInit, Plait's threads end as soon as no communicator or
 * stream is left. */
aclError aclFinalize(void);

/* The message of this thread's latest failure, of an Hccl or an acl function; empty if it has had
 * none. The thread's next failure overwrites it. */
const char* aclGetRecentErrMsg(void);

/* PLAIT_DEVICES, or 8. */
aclError aclrtGetDeviceCount(uint32_t* count);
/* These two only check the number: memory, streams and communicators belong to the process. */
aclError aclrtSetDevice(int32_t device);
aclError aclrtResetDevice(int32_t device);

/* Zeroed, page-aligned memory, which the ranks of one host read in place. */
aclError aclrtMalloc(void** memory, size_t bytes, aclrtMemMallocPolicy policy);
aclError aclrtFree(void* memory);
aclError aclrtMallocHost(void** memory, size_t bytes);
aclError aclrtFreeHost(void* memory);

/* Has copied when it returns, and waits for no stream. */
aclError aclrtMemcpy(void* destination, size_t destination_bytes, const void* source, size_t bytes,
                     aclrtMemcpyKind kind);

aclError aclrtCreateStream(aclrtStream* stream);
/* Waits for all that is queued. After a call has failed, its stream takes no more until this has
 * reported it. Null is the default stream, which is always empty. */
aclError aclrtSynchronizeStream(aclrtStream stream);
/* Synchronizes first. The stream is gone even if that fails. */
aclError aclrtDestroyStream(aclrtStream stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming,modernize-*) */

#endif
