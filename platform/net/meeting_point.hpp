#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "platform/net/addresses.hpp"
#include "platform/net/authentication.hpp"

namespace plait {

/// Where the built-in store of a start-up is.
struct MeetingPoint {
  /// `where` is `unix:NAME`, `HOST` or `HOST:PORT`; `origin` names it in an error.
  static MeetingPoint at(const std::string& where, const std::string& job, std::string_view origin);
  /// On a Unix socket whose name follows from the user and the job.
  static MeetingPoint on_this_host(const std::string& job);
  static MeetingPoint from_token(const std::string& token);

  /// For a store that is open at `address`.
  static std::string token_for(const std::string& address, const std::string& secret);

  /// The addresses at which to look for the store just now. It may block to resolve a name.
  [[nodiscard]] std::vector<std::string> addresses_to_try() const;
  /// Those at which rank 0 tries to open it, in turn.
  [[nodiscard]] std::vector<std::string> addresses_to_open() const;
  [[nodiscard]] bool names_only_this_host() const {
    return host == "localhost" || is_loopback(host);
  }
  [[nodiscard]] std::string describe() const;

  std::string unix_address = {};
  std::string host = {};
  /// Without a given port, a few that follow from the job, so that jobs need not be told apart by
  /// hand.
  std::vector<std::uint16_t> ports = {};
  Credentials credentials = {};
  /// A launcher has only named the place, and rank 0 hosts the store there once it comes. A token's
  /// store was open before anyone knew its address.
  bool opened_by_rank_0 = true;
  /// Rank 0's name for itself may be `localhost`, while the others have one for its host.
  bool loopback_means_any = false;
  /// Nothing sets this job apart: another that is started the same way would come here too.
  bool nameless = false;
};

}  // namespace plait
