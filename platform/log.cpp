#include "platform/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "plait/error.hpp"

namespace plait {

Log::Log(std::string_view level) {
  if (level == "off") return;
  if (level != "warn" && level != "info") {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("PLAIT_LOG is \"{}\"; choose from off, warn, info", level));
  }
  logger_ =
      std::make_shared<spdlog::logger>("plait", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger_->set_pattern("[plait %T.%e %l] %v");
  logger_->set_level(level == "info" ? spdlog::level::info : spdlog::level::warn);
}

void Log::info(const std::string& text) const {
  if (logger_) logger_->info(text);
}

void Log::warn(const std::string& text) const {
  if (logger_) logger_->warn(text);
}

}  // namespace plait
