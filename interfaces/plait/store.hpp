#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "plait/export.hpp"

namespace plait {

/// A key-value store that all ranks of a job reach. Implement it to start a communicator through a
/// service that the host already has. Keys are short text that starts with `plait/`; values are
/// bytes. Plait sets each key once, except that ranks which see a death may all report it under
/// one.
///
/// Thread safety: Plait calls it only from the thread that creates a communicator, and only until
/// that returns. Ranks that are threads and share one object call it at the same time.
class PLAIT_API Store {
 public:
  virtual ~Store() = default;

  virtual void set(const std::string& key, const std::string& value) = 0;

  /// The key's value, or nothing if no rank has set it within `timeout`, which may be zero.
  virtual std::optional<std::string> get(const std::string& key,
                                         std::chrono::milliseconds timeout) = 0;
};

}  // namespace plait
