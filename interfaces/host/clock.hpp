#pragma once

#include <chrono>

namespace plait {

using TimePoint = std::chrono::steady_clock::time_point;
using Milliseconds = std::chrono::milliseconds;

inline constexpr TimePoint never = TimePoint::max();

/// `start + wait`, or `never` where that would overflow.
constexpr TimePoint later(TimePoint start, Milliseconds wait) {
  return wait >= std::chrono::floor<Milliseconds>(never - start) ? never : start + wait;
}

/// All of Plait reads the time here, so that a test can move it by hand.
class Clock {
 public:
  virtual ~Clock() = default;
  [[nodiscard]] virtual TimePoint now() const = 0;
};

}  // namespace plait
