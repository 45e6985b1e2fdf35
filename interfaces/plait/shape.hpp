#pragma once

#include <cstdint>
#include <vector>

namespace plait {

/// At most 8 extents. A scalar has none.
using Shape = std::vector<std::int64_t>;

}  // namespace plait
