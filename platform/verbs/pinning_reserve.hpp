#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "platform/verbs/adapter.hpp"

namespace plait::verbs {

/// A share of `ulimit -l`, kept from the rest of the process until it is dropped.
using PinningReserve = std::shared_ptr<const void>;

/// One reserve for each size, which may be null if this process has no limit. Throws if they do not
/// fit. They take up no more memory than the largest.
std::vector<PinningReserve> reserve_pinning(const std::shared_ptr<const Adapter>& adapter,
                                            std::span<const std::size_t> sizes_bytes);

}  // namespace plait::verbs
