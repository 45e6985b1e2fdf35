// Each form of table is read into the same list of servers and devices, which is then checked and
// put into an order that does not depend on the order of the table's lists.

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "components/topology_matcher/layout.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"
#include "platform/formats/json_document.hpp"

namespace plait {
namespace {

constexpr std::uint32_t any_number = std::numeric_limits<std::uint32_t>::max();

struct ServerEntry {
  std::string id;
  std::map<std::uint32_t, int> rank_of_device = {};
  std::optional<std::size_t> super_pod = {};
};

struct RankEntry {
  std::uint32_t rank;
  std::size_t server;
  std::string place;
};

bool is_ip_address(const std::string& text) {
  if (text.find('\0') != std::string::npos) return false;
  in6_addr address{};
  const std::string without_zone = text.substr(0, text.find('%'));
  return inet_pton(AF_INET, text.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, without_zone.c_str(), &address) == 1;
}

/// Empty if there is none.
std::string read_address(const JsonValue& object, std::string_view key) {
  const std::optional<JsonValue> value = object.find(key);
  if (!value) return {};
  std::string text = value->trimmed_text();
  if (!text.empty() && !is_ip_address(text))
    value->refuse(in_quotes(text) + " is not an IPv4 or IPv6 address");
  return text;
}

/// 0 if there is none.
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

void check_status(const JsonValue& value) {
  const std::string status = value.trimmed_text();
  if (is_word(status, "completed")) return;
  if (is_word(status, "initializing")) {
    value.refuse(R"(the table is not ready: it is "initializing"; wait until it is "completed")");
  }
  value.refuse(in_quotes(status) + R"( is neither "completed" nor "initializing")");
}

class TableReader {
 public:
  RankLayout read(const JsonValue& table) && {
    const std::optional<JsonValue> status = table.find("status");
    // First, since a table that is not ready may lack everything else.
    if (status) check_status(*status);
    const std::optional<JsonValue> version = table.find("version");
    const bool takes_super_pods = version && is_version_1_2(*version);
    if (version) {
      if (!status) table.refuse("status is missing");
      read_servers(filled_list(table, "server_list"));
    } else if (const std::optional<JsonValue> groups = table.find("group_list")) {
      read_groups(*groups);
      check_count(table, "group_count", groups->size());
    } else {
      table.refuse(
          "version is missing; a table has either a version and a server_list, or a "
          "group_list");
    }
    check_count(table, "server_count", servers_.size());
    check_ranks();
    if (const auto pods = table.find("super_pod_list"); pods && pods->size() > 0) {
      if (!takes_super_pods) pods->refuse(R"(super pods need version "1.2")");
      read_super_pods(*pods);
    }
    arrange();
    return std::move(layout_);
  }

 private:
  static bool is_version_1_2(const JsonValue& value) {
    const std::string version = value.trimmed_text();
    if (version != "1" && version != "1.0" && version != "1.2") {
      value.refuse(in_quotes(version) + R"( is not known; the versions are "1.0" and "1.2")");
    }
    return version == "1.2";
  }

  void read_servers(const JsonValue& list) {
    for (std::size_t index = 0; index < list.size(); ++index) {
      const JsonValue entry = list[index];
      const std::size_t server = find_or_add_server(entry);
      if (server != index) {
        entry.refuse(fmt::format("server_id {} is used twice", in_quotes(servers_[server].id)));
      }
      const std::string host = read_address(entry, "host_ip");
      const JsonValue devices = filled_list(entry, "device");
      for (std::size_t i = 0; i < devices.size(); ++i) {
        const JsonValue device = devices[i];
        add_device(device, read_rank(device.at("rank_id")), server, host);
      }
    }
  }

  void read_groups(const JsonValue& groups) {
    for (std::size_t index = 0; index < groups.size(); ++index) {
      const JsonValue group = groups[index];
      const JsonValue instances = group.at("instance_list");
      const std::size_t ranks_before = ranks_.size();
      for (std::size_t i = 0; i < instances.size(); ++i) read_instance(instances[i]);
      check_count(group, "instance_count", instances.size());
      check_count(group, "device_count", ranks_.size() - ranks_before);
    }
    if (ranks_.empty()) groups.refuse("no group has an instance");
  }

  /// An instance's `rank_id` is that of its first device; a device's own comes before it.
  void read_instance(const JsonValue& instance) {
    const std::size_t server = find_or_add_server(instance);
    const std::string host = read_address(instance, "host_ip");
    const std::optional<JsonValue> first_rank = instance.find("rank_id");
    const JsonValue devices = filled_list(instance, "devices");
    for (std::size_t i = 0; i < devices.size(); ++i) {
      const JsonValue device = devices[i];
      const std::optional<JsonValue> own_rank = device.find("rank_id");
      const bool numbered = own_rank || first_rank;
      if (ranks_.empty()) numbered_ = numbered;
      if (numbered != numbered_) {
        instance.refuse(fmt::format("rank_id is {}, unlike at {}; give it everywhere or nowhere",
                                    numbered ? "given" : "missing", ranks_.front().place));
      }
      std::size_t rank = ranks_.size();
      if (numbered) rank = own_rank ? read_rank(*own_rank) : read_rank(*first_rank) + i;
      add_device(device, rank, server, host);
    }
  }

  std::size_t find_or_add_server(const JsonValue& entry) {
    const auto [known, is_new] =
        server_of_id_.emplace(entry.at("server_id").trimmed_text(), servers_.size());
    if (is_new) servers_.push_back({.id = known->first});
    return known->second;
  }

  void add_device(const JsonValue& device, std::uint32_t rank, std::size_t server,
                  const std::string& host) {
    if (ranks_.size() == most_ranks) {
      device.refuse(fmt::format("the table has more than {} ranks", most_ranks));
    }
    ServerEntry& owner = servers_[server];
    const std::uint32_t id = device.at("device_id").whole_number(any_number);
    if (!owner.rank_of_device.emplace(id, static_cast<int>(rank)).second) {
      device.refuse(
          fmt::format("device_id {} is used twice in server {}", id, in_quotes(owner.id)));
    }
    ranks_.push_back({.rank = rank, .server = server, .place = device.place()});

    // Only rank 0's host_port is used, but a mistake in any of these is worth a refusal.
    read_address(device, "device_ip");
    read_port(device, "device_port");
    const std::uint16_t port = read_port(device, "host_port");
    if (rank != 0) return;
    layout_.root_host = host.empty() && is_ip_address(owner.id) ? owner.id : host;
    layout_.root_port = port;
  }

  void check_ranks() const {
    const auto refusal = [](const RankEntry& entry, const std::string& cause) {
      return Error(ErrorKind::invalid_argument,
                   fmt::format("{}: rank_id {} {}", entry.place, entry.rank, cause));
    };
    std::vector<const RankEntry*> holders(ranks_.size());
    const RankEntry* beyond = nullptr;
    for (const RankEntry& entry : ranks_) {
      if (entry.rank >= holders.size()) {
        if (beyond == nullptr) beyond = &entry;
      } else if (const RankEntry* first = std::exchange(holders[entry.rank], &entry)) {
        throw refusal(entry, "is used twice, first at " + first->place);
      }
    }
    if (beyond == nullptr) return;
    throw refusal(*beyond, fmt::format("is out of range: the ranks must be 0 to {}, one for each "
                                       "device, and rank {} is missing",
                                       holders.size() - 1,
                                       std::ranges::find(holders, nullptr) - holders.begin()));
  }

  void read_super_pods(const JsonValue& pods) {
    std::set<std::string> ids;
    for (std::size_t pod = 0; pod < pods.size(); ++pod) {
      const JsonValue entry = pods[pod];
      if (const auto [id, is_new] = ids.insert(entry.at("super_pod_id").trimmed_text()); !is_new) {
        entry.refuse(fmt::format("super_pod_id {} is used twice", in_quotes(*id)));
      }
      const JsonValue members = filled_list(entry, "server_list");
      for (std::size_t i = 0; i < members.size(); ++i) assign(members[i], pod);
    }
    for (const ServerEntry& server : servers_) {
      if (server.super_pod) continue;
      pods.refuse(fmt::format("server_id {} is in no super pod", in_quotes(server.id)));
    }
  }

  void assign(const JsonValue& member, std::size_t pod) {
    const std::string id = member.at("server_id").trimmed_text();
    const auto known = server_of_id_.find(id);
    if (known == server_of_id_.end()) {
      member.refuse(fmt::format("server_id {} is not in the table's server_list", in_quotes(id)));
    }
    if (const auto earlier = std::exchange(servers_[known->second].super_pod, pod)) {
      member.refuse(
          fmt::format("server_id {} is already in super_pod_list[{}]", in_quotes(id), *earlier));
    }
  }

  /// Super pods, and the servers of each, come in the order of their lowest ranks.
  void arrange() {
    std::vector<std::size_t> server_of_rank(ranks_.size());
    for (const RankEntry& entry : ranks_) server_of_rank[entry.rank] = entry.server;
    std::vector<bool> placed(servers_.size());
    std::map<std::size_t, std::size_t> position_of_pod;
    for (const std::size_t index : server_of_rank) {
      if (placed[index]) continue;
      placed[index] = true;
      const ServerEntry& server = servers_[index];
      const auto [position, is_new] =
          position_of_pod.emplace(server.super_pod.value_or(0), layout_.super_pods.size());
      if (is_new) layout_.super_pods.emplace_back();
      Topology::Server& ring = layout_.super_pods[position->second].emplace_back();
      for (const auto& [device, rank] : server.rank_of_device) ring.push_back(rank);
    }
  }

  std::vector<ServerEntry> servers_;
  std::map<std::string, std::size_t> server_of_id_;
  std::vector<RankEntry> ranks_;  ///< In the table's order.
  bool numbered_ = false;         ///< Whether a table of groups gives its ranks.
  RankLayout layout_;
};

}  // namespace

RankLayout parse_rank_table(std::string_view json) {
  if (json.size() > most_rank_table_bytes) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the rank table is larger than the limit of {} MiB",
                            most_rank_table_bytes >> 20U));
  }
  const JsonDocument document(json);
  return TableReader().read(document.root());
}

}  // namespace plait
