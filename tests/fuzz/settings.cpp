// ALGO, OP_RETRY_ENABLE, addresses and root tokens. No name is resolved and no socket opened.

#include "apps/library/startup/settings.hpp"

#include <string>

#include "components/collective_planner/algorithm_setting.hpp"
#include "platform/net/addresses.hpp"
#include "platform/net/meeting_point.hpp"
#include "tests/fuzz/refusal.hpp"
#include "tests/fuzz/targets.hpp"

namespace plait::fuzz {

void settings(std::string_view bytes) {
  static const Algorithms algorithms = builtin_algorithms();
  const std::string text(bytes);
  const auto attempt = [](auto action) { allow(ErrorKind::invalid_argument, action); };
  attempt([&] { AlgorithmSetting(bytes, algorithms).require_rank_order(algorithms); });
  attempt([&] { require(parse_retry_levels(text, "it") < 8, "there are three levels"); });
  attempt([&] { static_cast<void>(MeetingPoint::at(text, "job", "it").describe()); });
  attempt([&] { static_cast<void>(MeetingPoint::from_token(text).describe()); });

  const auto where = parse_host_and_port(bytes);
  if (!where || !to_socket_address(*where)) return;
  const auto again = parse_host_and_port(tcp_address(*where).substr(4));
  require(again && again->host == where->host && again->port == where->port,
          "an address reads as it was written");
}

}  // namespace plait::fuzz
