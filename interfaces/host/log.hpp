#pragma once

#include <functional>
#include <string_view>
#include <utility>

#include "plait/runtime.hpp"

namespace plait {

/// A runtime's diagnostics. Thread-safe.
class Log {
 public:
  using Sink = std::function<void(LogLevel, std::string_view)>;

  explicit Log(Sink sink = {}) : sink_(std::move(sink)) {}

  void info(std::string_view text) const noexcept { write(LogLevel::info, text); }
  void warn(std::string_view text) const noexcept { write(LogLevel::warn, text); }

 private:
  void write(LogLevel level, std::string_view text) const noexcept {
    try {
      if (sink_) sink_(level, text);
    } catch (...) {
      return;  // A lost line must not fail a job.
    }
  }

  Sink sink_;
};

}  // namespace plait
