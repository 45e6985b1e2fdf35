#pragma once

#include <cstddef>
#include <functional>

namespace plait {

/// Times the candidates in interleaved rounds, and returns the fastest of those that beat
/// candidate 0 beyond noise: in at least 7 of 9 rounds, and by 1 % at the median. If none does,
/// that is 0. A candidate that can no longer win is not timed again.
std::size_t hold_contest(std::size_t candidates, const std::function<double(std::size_t)>& time);

}  // namespace plait
