#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define PLAIT_SANITIZED 1
#else
#define PLAIT_SANITIZED 0
#endif
