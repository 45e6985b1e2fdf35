#include "apps/library/startup/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "bus/registry.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/collective/link_driver.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"
#include "platform/net/authentication.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;

constexpr int most_buffer_mib = 1 << 20;
constexpr double most_seconds = 4e9;

/// The variable that holds the setting, whether it is set or not.
std::string variable_for(const std::string& setting) {
  return variable("PLAIT_" + setting) ? "PLAIT_" + setting : "HCCL_" + setting;
}

Milliseconds resolve_time(const std::optional<Milliseconds>& option, std::string_view option_name,
                          const std::string& setting, Milliseconds fallback) {
  if (option && option->count() <= 0) {
    throw Error(
        ErrorKind::invalid_argument,
        fmt::format("the option {} must be positive; plait::forever has no end", option_name));
  }
  if (option) return *option;
  const std::optional<double> seconds = number_variable(variable_for(setting), 0, most_seconds);
  if (!seconds) return fallback;
  return *seconds == 0 ? forever : Milliseconds(std::llround(std::ceil(*seconds * 1000)));
}

/// The first of `valid` is the default.
std::string resolve_choice(const std::optional<std::string>& option, const std::string& option_name,
                           const std::string& setting, const std::vector<std::string>& valid) {
  const std::string origin = option ? "the option " + option_name : variable_for(setting);
  const std::string given = option ? *option : variable(origin).value_or(valid.front());
  std::string choice = lower_case(trimmed(given));
  if (std::ranges::count(valid, choice) == 0) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("{} is \"{}\"; choose from {}", origin, given, fmt::join(valid, ", ")));
  }
  return choice;
}

std::vector<std::string> transports_in(const Registry& parts) {
  std::vector<std::string> names{"auto", "shm", "tcp", "verbs"};
  for (const Label& label : parts.links().labels()) {
    if (label.is_added) names.push_back(lower_case(label.name));
  }
  return names;
}

std::size_t resolve_buffer_mib(const std::optional<std::size_t>& option) {
  if (option && (*option < 1 || *option > most_buffer_mib)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the option buffer_mib is {}; give 1 to {}", *option, most_buffer_mib));
  }
  return option ? *option
                : whole_variable(variable_for("BUFFSIZE"), 1, most_buffer_mib)
                      .value_or(default_buffer_mib);
}

int checked_option(int value, std::string_view option_name, int most) {
  if (value >= 0 && value <= most) return value;
  throw Error(ErrorKind::invalid_argument,
              fmt::format("the option {} is {}; give 0 to {}", option_name, value, most));
}

/// HCCL leaves the two low bits, which mark congestion, to the adapter.
int resolve_traffic_class(const std::optional<int>& option) {
  if (option) return checked_option(*option, "rdma_traffic_class", 255);
  if (const auto own = whole_variable("PLAIT_RDMA_TC", 0, 255)) return *own;
  const int value = whole_variable("HCCL_RDMA_TC", 0, 255).value_or(0);
  if (value % 4 == 0) return value;
  throw Error(ErrorKind::invalid_argument,
              fmt::format("HCCL_RDMA_TC is \"{}\"; give a multiple of 4 from 0 to 252", value));
}

/// HCCL knows only RoCE, which has half of InfiniBand's levels.
int resolve_service_level(const std::optional<int>& option) {
  if (option) return checked_option(*option, "rdma_service_level", 15);
  if (const auto own = whole_variable("PLAIT_RDMA_SL", 0, 15)) return *own;
  return whole_variable("HCCL_RDMA_SL", 0, 7).value_or(0);
}

}  // namespace

unsigned parse_retry_levels(const std::string& text, const std::string& origin) {
  const std::string bare = lower_case(without_spaces(text));
  unsigned seen = 0;
  unsigned levels = 0;
  for (const std::string_view item : split(bare, ',')) {
    const bool is_valid = item.size() == 4 && item[0] == 'l' && item[1] >= '0' && item[1] <= '2' &&
                          (item.ends_with(":0") || item.ends_with(":1"));
    const unsigned level = is_valid ? 1U << static_cast<unsigned>(item[1] - '0') : 0;
    if (!is_valid || (seen & level) != 0) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("{} is \"{}\"; give each of L0, L1 and L2 at most once, with 0 or 1, "
                              "as in \"L1:1, L2:1\"",
                              origin, text));
    }
    seen |= level;
    levels |= item.ends_with('1') ? level : 0;
  }
  return levels;
}

Settings::Settings(const CommunicatorOptions& options, const Registry& parts)
    : name(options.name),
      timeout(resolve_time(options.timeout, "timeout", "EXEC_TIMEOUT", 1836s)),
      connect_timeout(
          resolve_time(options.connect_timeout, "connect_timeout", "CONNECT_TIMEOUT", 120s)),
      algorithm(options.algorithm.value_or(variable(variable_for("ALGO")).value_or(""))),
      algorithm_origin(options.algorithm ? "the option algorithm" : variable_for("ALGO")),
      transport(resolve_choice(options.transport, "transport", "TRANSPORT", transports_in(parts))),
      buffer_bytes(resolve_buffer_mib(options.buffer_mib) << 20U),
      strict(resolve_choice(options.deterministic, "deterministic", "DETERMINISTIC",
                            {"false", "true", "strict"}) == "strict"),
      heartbeat_timeout(
          resolve_time(options.heartbeat_timeout, "heartbeat_timeout", "HEARTBEAT_TIMEOUT", 60s)),
      retry_levels(parse_retry_levels(
          options.retry.value_or(variable(variable_for("OP_RETRY_ENABLE")).value_or("")),
          options.retry ? "the option retry" : variable_for("OP_RETRY_ENABLE"))),
      encrypts(options.encrypt ? *options.encrypt
                               : whole_variable("PLAIT_ENCRYPT", 0, 1).value_or(1) == 1),
      rdma_traffic_class(resolve_traffic_class(options.rdma_traffic_class)),
      rdma_service_level(resolve_service_level(options.rdma_service_level)),
      secret(variable("PLAIT_SECRET").value_or("")),
      topology(options.topology.value_or(variable("PLAIT_TOPOLOGY").value_or(""))),
      topology_origin(options.topology ? "the option topology" : "PLAIT_TOPOLOGY") {
  if (parts.links().has(transport) && parts.links().label(transport).is_added) {
    link = transport;
    transport = parts.links()[link]->like == LinkKind::tcp ? "tcp" : "shm";
  }
  for (const auto* labels : {&parts.algorithms().labels(), &parts.links().labels()}) {
    for (const Label& label : *labels) {
      if (!label.origin.empty() && !label.is_added) replaced.push_back(label.name);
    }
  }
}

std::string Settings::agreed_layout() const {
  return to_hex(digest_of(fmt::to_string(layout)).substr(0, 6));
}

std::string Settings::agreed_part() const {
  std::string text = fmt::format(
      "ALGO=\"{}\" TRANSPORT={} BUFFSIZE={} HEARTBEAT_TIMEOUT={}",
      lower_case(without_spaces(algorithm)), link.empty() ? transport : link, buffer_bytes >> 20U,
      heartbeat_timeout == forever ? 0 : std::chrono::duration<double>(heartbeat_timeout).count());
  if (strict) text += " DETERMINISTIC=strict";
  if (!encrypts) text += " ENCRYPT=0";
  if (retry_levels != 0)
    text += fmt::format(" OP_RETRY_ENABLE=L0:{},L1:{},L2:{}", retry_levels & 1U,
                        retry_levels >> 1U & 1U, retry_levels >> 2U);
  if (!layout.empty()) text += " TOPOLOGY=#" + agreed_layout();
  if (!replaced.empty())
    text += fmt::format(" and a replacement for {}", fmt::join(replaced, ", "));
  return text;
}

}  // namespace plait
