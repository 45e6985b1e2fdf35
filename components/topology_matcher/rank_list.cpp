// Rank tables of version 2.0. Each rank names the *network* that it is on, in each of its layers.
// The networks of layer 0 are the servers, and those of one higher layer the super pods.

#include <fmt/format.h>

#include <set>

#include "components/topology_matcher/roster.hpp"
#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait::rank_table {
namespace {

constexpr std::uint32_t highest_layer = 7;

/// The `net_instance_id` of each of a rank's layers.
using Networks = std::map<std::uint32_t, std::string>;

/// Empty unless the rank is on a network of that layer.
std::string network_in(const Networks& networks, std::uint32_t layer) {
  const auto found = networks.find(layer);
  return found == networks.end() ? "" : found->second;
}

/// Empty for an EID, which only an NPU can reach.
std::string read_typed_address(const JsonValue& entry) {
  const JsonValue type = entry.at("addr_type");
  const JsonValue value = entry.at("addr");
  std::string address = value.trimmed_text();
  if (is_word(type.text(), "eid")) return "";
  const bool wants_ipv4 = is_word(type.text(), "ipv4");
  if (!wants_ipv4 && !is_word(type.text(), "ipv6"))
    type.refuse(in_quotes(type.text()) + " is not known; the types are IPV4, IPV6 and EID");
  if (!(wants_ipv4 ? is_ipv4(address) : is_ipv6(address))) {
    value.refuse(fmt::format("{} is not an {} address, which addr_type says it is",
                             in_quotes(address), wants_ipv4 ? "IPv4" : "IPv6"));
  }
  return address;
}

/// Checks all of a level's addresses. Empty if none is an IP address.
std::string first_ip_address(const JsonValue& level) {
  std::string first;
  const std::optional<JsonValue> list = level.find("rank_addr_list");
  for (std::size_t i = 0; list && i < list->size(); ++i) {
    std::string address = read_typed_address((*list)[i]);
    if (first.empty()) first = std::move(address);
  }
  return first;
}

class RankListReader {
 public:
  RankLayout read(const JsonValue& table) && {
    const JsonValue list = filled_list(table, "rank_list");
    for (std::size_t i = 0; i < list.size(); ++i) read_entry(list[i]);
    check_count(table, "rank_count", list.size());
    roster_.check_ranks();
    if (const std::optional<std::uint32_t> layer = super_pod_layer()) assign_super_pods(*layer);
    layout_.super_pods = roster_.arrange();
    return std::move(layout_);
  }

 private:
  void read_entry(const JsonValue& entry) {
    const std::uint32_t rank = read_rank(entry.at("rank_id"));
    // Of these only rank 0's host_port is used, but a mistake in any is worth a refusal.
    static_cast<void>(entry.at("device_id").whole_number(any_number));
    read_port(entry, "device_port");
    const std::uint16_t port = read_port(entry, "host_port");
    if (rank == 0) layout_.root_port = port;

    Networks& networks = networks_.emplace_back();
    const JsonValue levels = filled_list(entry, "level_list");
    for (std::size_t i = 0; i < levels.size(); ++i) {
      add_level(levels[i], networks);
      // The higher the layer, the more ranks can reach its address.
      std::string address = first_ip_address(levels[i]);
      if (rank == 0 && !address.empty()) layout_.root_host = std::move(address);
    }
    const bool is_alone = !networks.contains(0);
    if (is_alone) roster_.servers.emplace_back();
    roster_.add_member(
        entry, rank,
        is_alone ? roster_.servers.size() - 1 : roster_.find_or_add_server(networks[0]),
        "local_id");
  }

  static void add_level(const JsonValue& level, Networks& networks) {
    const JsonValue number = level.at("net_layer");
    const std::uint32_t layer = number.whole_number(highest_layer);
    if (!networks.empty() && layer <= networks.rbegin()->first) {
      number.refuse(fmt::format(
          "layer {} comes after layer {}; list a rank's layers once each, in ascending order",
          layer, networks.rbegin()->first));
    }
    const JsonValue id = level.at("net_instance_id");
    networks[layer] = id.trimmed_text();
    if (networks[layer].empty()) id.refuse("it is blank");
  }

  /// The lowest above the servers. If all ranks share it, the job is one super pod.
  [[nodiscard]] std::optional<std::uint32_t> super_pod_layer() const {
    std::set<std::uint32_t> layers;
    for (const Networks& networks : networks_) {
      for (const auto& [layer, id] : networks) layers.insert(layer);
    }
    layers.erase(0);
    return layers.empty() ? std::nullopt : std::optional(*layers.begin());
  }

  /// A server with no network in the layer is a super pod by itself.
  void assign_super_pods(std::uint32_t layer) {
    std::vector<std::size_t> first_member(roster_.servers.size());
    std::map<std::string, std::size_t> pod_of_network;
    for (std::size_t index = 0; index < networks_.size(); ++index) {
      const Roster::Member& member = roster_.members[index];
      Roster::Server& server = roster_.servers[member.server];
      const std::string network = network_in(networks_[index], layer);
      if (!server.super_pod) {
        first_member[member.server] = index;
        server.super_pod =
            network.empty() ? index : pod_of_network.emplace(network, index).first->second;
      }
      const std::size_t first = first_member[member.server];
      const std::string firsts = network_in(networks_[first], layer);
      if (network == firsts) continue;
      const auto describe = [](const std::string& id) {
        return id.empty() ? "none" : in_quotes(id);
      };
      throw Error(
          ErrorKind::invalid_argument,
          fmt::format("{}: its net_instance_id in layer {} is {}, but that of {} is {}; both are "
                      "in server {}, and so must be in one super pod",
                      member.place, layer, describe(network), roster_.members[first].place,
                      describe(firsts), in_quotes(server.id)));
    }
  }

  Roster roster_;
  std::vector<Networks> networks_;  ///< In the order of the roster's members.
  RankLayout layout_;
};

}  // namespace

RankLayout read_rank_list(const JsonValue& table) { return RankListReader().read(table); }

}  // namespace plait::rank_table
