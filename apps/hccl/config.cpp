#include "apps/hccl/config.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <string_view>
#include <utility>

#include "apps/hccl/boundary.hpp"
#include "plait/error.hpp"

namespace plait::hccl {
namespace {

/// Tells a config from one that was only zeroed. A program that fills `reserved` itself passes too.
constexpr std::string_view config_mark = "plait config";
constexpr std::uint32_t unset_number = std::numeric_limits<std::uint32_t>::max();
constexpr std::int32_t unset_seconds = -1;

std::optional<std::string> text_field(std::span<const char> field, const char* name) {
  const auto end = std::ranges::find(field, '\0');
  require(end != field.end(), "{} has no terminating zero; give at most {} characters", name,
          field.size() - 1);
  if (end == field.begin()) return std::nullopt;
  return std::string(field.begin(), end);
}

std::optional<int> number_field(std::uint32_t field, const char* name, std::uint32_t most) {
  if (field == unset_number) return std::nullopt;
  require(field <= most, "{} is {}; give 0 to {}", name, field, most);
  return field;
}

std::optional<std::chrono::milliseconds> timeout_field(std::int32_t seconds) {
  if (seconds == unset_seconds) return std::nullopt;
  require(seconds >= 0, "hcclExecTimeOut is {}; give seconds, or 0 for no limit", seconds);
  return seconds == 0 ? forever : std::chrono::seconds(seconds);
}

}  // namespace

HcclCommConfig unset_config() {
  HcclCommConfig config{};
  config_mark.copy(config.reserved, sizeof config.reserved);
  config.hcclBufferSize = config.hcclDeterministic = unset_number;
  config.hcclRdmaTrafficClass = config.hcclRdmaServiceLevel = unset_number;
  config.hcclExecTimeOut = unset_seconds;
  return config;
}

CommunicatorOptions options_of(const HcclCommConfig& config, const std::string& default_name) {
  require(std::ranges::any_of(config.reserved, [](char byte) { return byte != 0; }),
          "the config is not initialized; call HcclCommConfigInit before you set its fields");
  CommunicatorOptions options{
      .name = text_field(config.hcclCommName, "hcclCommName").value_or(default_name),
      .timeout = timeout_field(config.hcclExecTimeOut),
      .algorithm = text_field(config.hcclAlgo, "hcclAlgo"),
      .retry = text_field(config.hcclRetryEnable, "hcclRetryEnable"),
      .rdma_traffic_class = number_field(config.hcclRdmaTrafficClass, "hcclRdmaTrafficClass", 252),
      .rdma_service_level = number_field(config.hcclRdmaServiceLevel, "hcclRdmaServiceLevel", 7)};
  require(options.rdma_traffic_class.value_or(0) % 4 == 0,
          "hcclRdmaTrafficClass is {}; give a multiple of 4", config.hcclRdmaTrafficClass);
  if (config.hcclBufferSize != unset_number) options.buffer_mib = config.hcclBufferSize;
  if (const auto level = number_field(config.hcclDeterministic, "hcclDeterministic", 2))
    options.deterministic = std::array{"false", "true", "strict"}[*level];
  return options;
}

Communicator with_field_names(const std::function<Communicator()>& join) {
  try {
    return join();
  } catch (const Error& error) {
    const std::string message = error.what();
    for (const auto& [option, field] :
         {std::pair<std::string_view, std::string_view>{"the option algorithm", "hcclAlgo"},
          {"the option buffer_mib", "hcclBufferSize"},
          {"the option retry", "hcclRetryEnable"}}) {
      if (message.starts_with(option))
        throw Error(error.kind(), std::string(field) + message.substr(option.size()));
    }
    throw;
  }
}

}  // namespace plait::hccl

void HcclCommConfigInit(HcclCommConfig* config) {
  if (config != nullptr) *config = plait::hccl::unset_config();
}

uint32_t HcclGetCommConfigCapability() { return HCCL_COMM_CONFIG_RESERVED; }
