#pragma once

#include <memory>
#include <string>
#include <vector>

#include "components/transport_manager/retry/sessions.hpp"
#include "interfaces/collective/link_driver.hpp"
#include "interfaces/collective/topology.hpp"
#include "interfaces/schemas/transport_manager.capnp.h"
#include "platform/net/authentication.hpp"

namespace plait {

inline constexpr std::size_t most_handshake_bytes = std::size_t{256} << 10U;

/// What a caller of the endpoint with this key must prove. The key went through the store, so this
/// is a secret if either the store is private or the job has one.
Credentials endpoint_credentials(const std::string& key, const std::string& job_secret);

/// How one rank reaches each of the others, and with what kind of link.
class Directory {
 public:
  struct Route {
    LinkKind kind;
    int level;
    /// Why it is not a faster kind; empty if there is none.
    std::string reason = {};
  };

  Directory(Context& context, Sessions& sessions, int rank, std::string job_secret,
            schema::Join::Reader join);

  [[nodiscard]] const Topology& topology() const { return topology_; }
  /// The link that stands in for all kinds; empty if there is none.
  [[nodiscard]] const std::string& added_link() const { return added_link_; }
  /// Both ranks of a pair get the same kind.
  [[nodiscard]] Route route_to(int peer) const;
  [[nodiscard]] LinkKind kind_between(int one, int other) const;
  /// Whether TCP may take the place of RDMA, which `give_up_rdma` has it do.
  [[nodiscard]] bool may_give_up_rdma() const { return transport_ != "verbs"; }
  void give_up_rdma(const std::string& cause);
  [[nodiscard]] bool shares_host_with(int peer) const {
    return entries_[peer].host == entries_[rank_].host;
  }

  [[nodiscard]] const std::string& address_of(int peer, bool local) const {
    return local ? entries_[peer].local_address : entries_[peer].network_address;
  }
  [[nodiscard]] Credentials credentials_of(int peer) const {
    return endpoint_credentials(entries_[peer].key, job_secret_);
  }

  /// Whether what goes to the peer over the network is encrypted. Both ranks of a pair agree.
  [[nodiscard]] bool encrypts_for(int peer) const;
  [[nodiscard]] QualityOfService quality() const { return quality_; }

  /// Over a Unix socket if `local`, and else over TCP: in a session, if the peer's level has
  /// retries.
  [[nodiscard]] std::shared_ptr<Connection> dial(int peer, bool local) const;
  [[nodiscard]] std::shared_ptr<Connection> dial_plainly(int peer, bool local) const;

 private:
  struct Entry {
    std::string local_address;
    std::string network_address;
    std::string key;
    std::string runtime;
    std::string host;
    std::string machine;
    int super_pod = 0;
    int server = 0;
  };

  [[nodiscard]] bool is_forced() const { return transport_ == "tcp" || transport_ == "verbs"; }
  [[nodiscard]] int level_between(int one, int other) const;
  [[nodiscard]] std::string why_no_shared_memory(int peer) const;

  Context& context_;
  Sessions& sessions_;
  unsigned retry_levels_;
  bool encrypts_;
  QualityOfService quality_;
  int rank_;
  std::string job_secret_;
  std::string transport_;
  std::string added_link_;
  Topology topology_;
  std::vector<Entry> entries_;
  std::string why_no_rdma_;
};

}  // namespace plait
