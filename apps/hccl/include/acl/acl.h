/* The calls of ACL that a program for HCCL needs, on Plait. Most are in acl_rt.h.
 *
 * Thread safety: any function, from any thread, at any time. */

#ifndef PLAIT_ACL_ACL_H
#define PLAIT_ACL_ACL_H

/* NOLINTBEGIN(readability-identifier-naming,modernize-*): this is C, with ACL's names. */

#include "acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Optional, and may be repeated. The file is not read. */
aclError aclInit(const char* config_path);
/* The last of as many calls as of aclInit waits for the default streams. Plait's threads then end
 * as soon as no communicator, stream or event is left. */
aclError aclFinalize(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming,modernize-*) */

#endif
