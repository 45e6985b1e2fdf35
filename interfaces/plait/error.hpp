#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "plait/export.hpp"

namespace plait {

/// What went wrong, sorted by what the caller can do about it.
enum class ErrorKind : std::uint8_t {
  invalid_argument,  ///< The call was refused and had no effect. Fix it and call again.
  mismatch,          ///< Ranks made different calls, or have different settings.
  timeout,           ///< A peer did not take part in time.
  peer_lost,         ///< A peer died, left, or cannot be reached.
  aborted,           ///< A rank called `abort()`, or destroyed something that had work pending.
  system,            ///< The machine refused: no memory, no descriptors, a forbidden system call.
  internal,          ///< A fault in Plait or in a replaced component.
};

/// The exception that Plait throws. An error of a call that has begun also ends its communicator:
/// every pending and later call on it, on every rank, fails with the same cause.
///
/// Thread safety: immutable.
class PLAIT_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace plait
