// Tells the forms of rank table apart, and reads those that list servers.

#include <fmt/format.h>

#include <optional>
#include <set>
#include <utility>

#include "components/topology_matcher/roster.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait::rank_table {
namespace {

bool is_ip_address(const std::string& text) { return is_ipv4(text) || is_ipv6(text); }

/// Empty if there is none.
std::string read_address(const JsonValue& object, std::string_view key) {
  const std::optional<JsonValue> value = object.find(key);
  if (!value) return {};
  std::string text = value->trimmed_text();
  if (!text.empty() && !is_ip_address(text))
    value->refuse(in_quotes(text) + " is not an IPv4 or IPv6 address");
  return text;
}

void check_status(const JsonValue& value) {
  const std::string status = value.trimmed_text();
  if (is_word(status, "completed")) return;
  if (is_word(status, "initializing")) {
    value.refuse(R"(the table is not ready: it is "initializing"; wait until it is "completed")");
  }
  value.refuse(in_quotes(status) + R"( is neither "completed" nor "initializing")");
}

/// Versions 1.0 and 1.2, and groups.
class ServerListReader {
 public:
  RankLayout read(const JsonValue& table) && {
    const std::optional<JsonValue> version = table.find("version");
    const bool takes_super_pods = version && is_version_1_2(*version);
    if (version) {
      if (!table.find("status")) table.refuse("status is missing");
      read_servers(filled_list(table, "server_list"));
    } else if (const std::optional<JsonValue> groups = table.find("group_list")) {
      read_groups(*groups);
      check_count(table, "group_count", groups->size());
    } else {
      table.refuse(
          "version is missing; a table has a version and a server_list or rank_list, or else a "
          "group_list");
    }
    check_count(table, "server_count", roster_.servers.size());
    roster_.check_ranks();
    if (const auto pods = table.find("super_pod_list"); pods && pods->size() > 0) {
      if (!takes_super_pods) pods->refuse(R"(super pods need version "1.2")");
      read_super_pods(*pods);
    }
    layout_.super_pods = roster_.arrange();
    return std::move(layout_);
  }

 private:
  static bool is_version_1_2(const JsonValue& value) {
    const std::string version = value.trimmed_text();
    if (version != "1" && version != "1.0" && version != "1.2") {
      value.refuse(in_quotes(version) +
                   R"( is not known; the versions are "1.0", "1.2" and "2.0")");
    }
    return version == "1.2";
  }

  void read_servers(const JsonValue& list) {
    for (std::size_t index = 0; index < list.size(); ++index) {
      const JsonValue entry = list[index];
      const std::size_t server = find_or_add_server(entry);
      if (server != index) {
        entry.refuse(
            fmt::format("server_id {} is used twice", in_quotes(roster_.servers[server].id)));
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
      const std::size_t ranks_before = roster_.members.size();
      for (std::size_t i = 0; i < instances.size(); ++i) read_instance(instances[i]);
      check_count(group, "instance_count", instances.size());
      check_count(group, "device_count", roster_.members.size() - ranks_before);
    }
    if (roster_.members.empty()) groups.refuse("no group has an instance");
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
      if (roster_.members.empty()) numbered_ = numbered;
      if (numbered != numbered_) {
        instance.refuse(fmt::format("rank_id is {}, unlike at {}; give it everywhere or nowhere",
                                    numbered ? "given" : "missing", roster_.members.front().place));
      }
      std::size_t rank = roster_.members.size();
      if (numbered) rank = own_rank ? read_rank(*own_rank) : read_rank(*first_rank) + i;
      add_device(device, rank, server, host);
    }
  }

  std::size_t find_or_add_server(const JsonValue& entry) {
    return roster_.find_or_add_server(entry.at("server_id").trimmed_text());
  }

  void add_device(const JsonValue& device, std::uint32_t rank, std::size_t server,
                  const std::string& host) {
    roster_.add_member(device, rank, server, "device_id");

    // Only rank 0's host_port is used, but a mistake in any of these is worth a refusal.
    read_address(device, "device_ip");
    read_port(device, "device_port");
    const std::uint16_t port = read_port(device, "host_port");
    if (rank != 0) return;
    const std::string& id = roster_.servers[server].id;
    layout_.root_host = host.empty() && is_ip_address(id) ? id : host;
    layout_.root_port = port;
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
    for (const Roster::Server& server : roster_.servers) {
      if (server.super_pod) continue;
      pods.refuse(fmt::format("server_id {} is in no super pod", in_quotes(server.id)));
    }
  }

  void assign(const JsonValue& member, std::size_t pod) {
    const std::string id = member.at("server_id").trimmed_text();
    Roster::Server* known = roster_.find_server(id);
    if (known == nullptr) {
      member.refuse(fmt::format("server_id {} is not in the table's server_list", in_quotes(id)));
    }
    if (const auto earlier = std::exchange(known->super_pod, pod)) {
      member.refuse(
          fmt::format("server_id {} is already in super_pod_list[{}]", in_quotes(id), *earlier));
    }
  }

  Roster roster_;
  bool numbered_ = false;  ///< Whether a table of groups gives its ranks.
  RankLayout layout_;
};

RankLayout read_any(const JsonValue& table) {
  if (table.find("peer_list") && table.find("edge_list") && !table.find("rank_list")) {
    table.refuse(
        "this is a wiring description, with a peer_list and an edge_list, and no rank table; give "
        "the file that has the rank_list");
  }
  // Before the rest, since a table that is not ready may lack everything else.
  if (const std::optional<JsonValue> status = table.find("status")) check_status(*status);
  const std::optional<JsonValue> version = table.find("version");
  const std::string text = version ? version->trimmed_text() : "";
  return text == "2" || text == "2.0" ? read_rank_list(table) : ServerListReader().read(table);
}

}  // namespace
}  // namespace plait::rank_table

namespace plait {

RankLayout parse_rank_table(std::string_view json) {
  if (json.size() > most_rank_table_bytes) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the rank table is larger than the limit of {} MiB",
                            most_rank_table_bytes >> 20U));
  }
  const JsonDocument document(json);
  return rank_table::read_any(document.root());
}

}  // namespace plait
