#pragma once

// What all forms of rank table share: their kinds of values, and the servers and ranks that they
// list.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "components/topology_matcher/layout.hpp"
#include "platform/formats/json_document.hpp"

namespace plait::rank_table {

inline constexpr std::uint32_t any_number = std::numeric_limits<std::uint32_t>::max();

bool is_ipv4(const std::string& text);
bool is_ipv6(const std::string& text);

/// 0 if there is none.
std::uint16_t read_port(const JsonValue& object, std::string_view key);
std::uint32_t read_rank(const JsonValue& value);
JsonValue filled_list(const JsonValue& object, std::string_view key);
/// The count is optional.
void check_count(const JsonValue& object, std::string_view key, std::size_t listed);

/// Gathers a table's servers and ranks, and puts them into an order that does not depend on the
/// order of the table's lists.
class Roster {
 public:
  struct Server {
    std::string id;
    /// By their places in the server's ring.
    std::map<std::uint32_t, int> ranks = {};
    std::optional<std::size_t> super_pod = {};
  };

  struct Member {
    std::uint32_t rank;
    std::size_t server;
    std::string place;
  };

  std::size_t find_or_add_server(const std::string& id);
  /// Null if there is none.
  Server* find_server(const std::string& id);
  /// The number under `position_key` is the rank's place in its server's ring.
  void add_member(const JsonValue& entry, std::uint32_t rank, std::size_t server,
                  std::string_view position_key);

  /// Refuses ranks that are not 0 to n - 1.
  void check_ranks() const;
  /// After that check. Super pods, and the servers of each, come in the order of their lowest
  /// ranks.
  [[nodiscard]] std::vector<Topology::SuperPod> arrange() const;

  std::vector<Server> servers;
  std::vector<Member> members;  ///< In the table's order.

 private:
  std::map<std::string, std::size_t> server_of_id_;
};

/// Version 2.0, which lists ranks and their networks.
RankLayout read_rank_list(const JsonValue& table);

}  // namespace plait::rank_table
