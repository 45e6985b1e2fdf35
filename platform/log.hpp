#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace plait {

/// A runtime's diagnostics, on standard error. Thread-safe.
class Log {
 public:
  /// `level` is `off`, `warn` or `info`; anything else throws.
  explicit Log(std::string_view level = "off");

  void info(const std::string& text) const;
  void warn(const std::string& text) const;

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace plait
