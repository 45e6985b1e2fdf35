/* ACL's profiler, on Plait. It writes a trace with a span for each Hccl call that the process
 * queues between aclprofStart and aclprofStop. A config's devices, metrics and switches change
 * nothing.
 *
 * Thread safety: any function, from any thread, at any time. */

#ifndef PLAIT_ACL_ACL_PROF_H
#define PLAIT_ACL_ACL_PROF_H

/* NOLINTBEGIN(readability-identifier-naming,modernize-*): this is C, with ACL's names. */

#include "acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ACL_PROF_ACL_API 0x0001ULL
#define ACL_PROF_TASK_TIME 0x0002ULL
#define ACL_PROF_AICORE_METRICS 0x0004ULL
#define ACL_PROF_AICPU 0x0008ULL
#define ACL_PROF_L2CACHE 0x0010ULL
#define ACL_PROF_HCCL_TRACE 0x0020ULL
#define ACL_PROF_TRAINING_TRACE 0x0040ULL
#define ACL_PROF_MSPROFTX 0x0080ULL
#define ACL_PROF_RUNTIME_API 0x0100ULL

typedef enum aclprofAicoreMetrics {
  ACL_AICORE_ARITHMETIC_UTILIZATION = 0,
  ACL_AICORE_PIPE_UTILIZATION = 1,
  ACL_AICORE_NONE = 0xff
} aclprofAicoreMetrics;

typedef struct aclprofConfig aclprofConfig;
typedef struct aclprofAicoreEvents aclprofAicoreEvents;

/* Makes the folder, and opens trace.json in it. `length` is that of the folder's name. It may be
 * repeated with the same folder, as by ranks that are threads. */
aclError aclprofInit(const char* folder, size_t length);
/* The last of as many calls as of aclprofInit stops the profiler, and completes the file. */
aclError aclprofFinalize(void);

/* Null after a failure. */
aclprofConfig* aclprofCreateConfig(const uint32_t* devices, uint32_t count,
                                   aclprofAicoreMetrics metrics, const aclprofAicoreEvents* events,
                                   uint64_t switches);
aclError aclprofDestroyConfig(const aclprofConfig* config);

/* The profiler runs until each start has had its stop. */
aclError aclprofStart(const aclprofConfig* config);
aclError aclprofStop(const aclprofConfig* config);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming,modernize-*) */

#endif
