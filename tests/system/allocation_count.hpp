#pragma once

#include <cstdint>

namespace plait {

/// How often any thread of this process has allocated from the heap, by `new` or by `malloc`.
std::uint64_t allocation_count();

}  // namespace plait
