#pragma once

// Only clang-tidy and the fuzzers see this file. Cap'n Proto 0.9 counts on C++20 to swap the
// operands of these comparisons. Clang 16 and later do not, as StringPtr also declares operator!=
// (P2468).

#include_next <kj/string.h>

namespace kj {

inline bool operator==(const char* left, const StringPtr& right) { return right == left; }
inline bool operator!=(const char* left, const StringPtr& right) { return right != left; }

}  // namespace kj
