#include "components/topology_matcher/roster.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interfaces/collective/limits.hpp"
#include "plait/error.hpp"

namespace plait::rank_table {
namespace {

bool is_of_family(int family, const std::string& text) {
  in6_addr address{};
  const std::string without_zone = family == AF_INET6 ? text.substr(0, text.find('%')) : text;
  return text.find('\0') == std::string::npos &&
         inet_pton(family, without_zone.c_str(), &address) == 1;
}

}  // namespace

bool is_ipv4(const std::string& text) { return is_of_family(AF_INET, text); }

bool is_ipv6(const std::string& text) { return is_of_family(AF_INET6, text); }

std::uint16_t read_port(const JsonValue& object, std::string_view key) {
  const std::optional<JsonValue> value = object.find(key);
  return value ? value->whole_number(std::numeric_limits<std::uint16_t>::max()) : 0;
}

std::uint32_t read_rank(const JsonValue& value) { return value.whole_number(most_ranks - 1); }

JsonValue filled_list(const JsonValue& object, std::string_view key) {
  JsonValue list = object.at(key);
  if (list.size() == 0) list.refuse("the list is empty");
  return list;
}

void check_count(const JsonValue& object, std::string_view key, std::size_t listed) {
  const std::optional<JsonValue> value = object.find(key);
  if (!value) return;
  const std::uint32_t count = value->whole_number(any_number);
  if (count != listed)
    value->refuse(fmt::format("it is {}, but the table lists {}", count, listed));
}

std::size_t Roster::find_or_add_server(const std::string& id) {
  const auto [known, is_new] = server_of_id_.emplace(id, servers.size());
  if (is_new) servers.push_back({.id = id});
  return known->second;
}

Roster::Server* Roster::find_server(const std::string& id) {
  const auto known = server_of_id_.find(id);
  return known == server_of_id_.end() ? nullptr : &servers[known->second];
}

void Roster::add_member(const JsonValue& entry, std::uint32_t rank, std::size_t server,
                        std::string_view position_key) {
  if (members.size() == most_ranks)
    entry.refuse(fmt::format("the table has more than {} ranks", most_ranks));
  Server& owner = servers[server];
  const std::uint32_t position = entry.at(position_key).whole_number(any_number);
  if (!owner.ranks.emplace(position, static_cast<int>(rank)).second) {
    entry.refuse(fmt::format("{} {} is used twice in server {}", position_key, position,
                             in_quotes(owner.id)));
  }
  members.push_back({.rank = rank, .server = server, .place = entry.place()});
}

void Roster::check_ranks() const {
  const auto refusal = [](const Member& entry, const std::string& cause) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("{}: rank_id {} {}", entry.place, entry.rank, cause));
  };
  std::vector<const Member*> holders(members.size());
  const Member* beyond = nullptr;
  for (const Member& entry : members) {
    if (entry.rank >= holders.size()) {
      if (beyond == nullptr) beyond = &entry;
    } else if (const Member* first = std::exchange(holders[entry.rank], &entry)) {
      throw refusal(entry, "is used twice, first at " + first->place);
    }
  }
  if (beyond == nullptr) return;
  throw refusal(*beyond, fmt::format("is out of range: the ranks must be 0 to {}, one for each "
                                     "device, and rank {} is missing",
                                     holders.size() - 1,
                                     std::ranges::find(holders, nullptr) - holders.begin()));
}

std::vector<Topology::SuperPod> Roster::arrange() const {
  std::vector<std::size_t> server_of_rank(members.size());
  for (const Member& member : members) server_of_rank[member.rank] = member.server;
  std::vector<Topology::SuperPod> pods;
  std::vector<bool> placed(servers.size());
  std::map<std::size_t, std::size_t> position_of_pod;
  for (const std::size_t index : server_of_rank) {
    if (placed[index]) continue;
    placed[index] = true;
    const Server& server = servers[index];
    const auto [position, is_new] =
        position_of_pod.emplace(server.super_pod.value_or(0), pods.size());
    if (is_new) pods.emplace_back();
    Topology::Server& ring = pods[position->second].emplace_back();
    for (const auto& [place, rank] : server.ranks) ring.push_back(rank);
  }
  return pods;
}

}  // namespace plait::rank_table
