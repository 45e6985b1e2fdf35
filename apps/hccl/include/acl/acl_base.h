/* The errors and handles of ACL, on Plait. */

#ifndef PLAIT_ACL_ACL_BASE_H
#define PLAIT_ACL_ACL_BASE_H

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
  ACL_ERROR_BAD_ALLOC = 200000,     /* Plait has no memory for its own use. */
  ACL_ERROR_RT_FEATURE_NOT_SUPPORT = 207000,
  ACL_ERROR_RT_MEMORY_ALLOCATION =
      207001,                /* There is not as much memory as the program asked for. */
  ACL_ERROR_FAILURE = 500001 /* A queued call failed, or the machine refused something. */
};

/* Null is the default stream of the calling thread's device. */
typedef void* aclrtStream;
typedef void* aclrtEvent;

/* The message of this thread's latest failure, of an Hccl or an acl function; empty if it has had
 * none. The thread's next failure overwrites it. */
const char* aclGetRecentErrMsg(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming,modernize-*) */

#endif
