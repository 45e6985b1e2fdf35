#include "platform/os/standard_error_log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "plait/error.hpp"

namespace plait {

Log::Sink standard_error_log(std::string_view level) {
  if (level == "off") return {};
  if (level != "warn" && level != "info") {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("PLAIT_LOG is \"{}\"; choose from off, warn, info", level));
  }
  const auto logger =
      std::make_shared<spdlog::logger>("plait", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("[plait %T.%e %l] %v");
  logger->set_level(level == "info" ? spdlog::level::info : spdlog::level::warn);
  return [logger](LogLevel weight, std::string_view text) {
    logger->log(weight == LogLevel::info ? spdlog::level::info : spdlog::level::warn, text);
  };
}

}  // namespace plait
