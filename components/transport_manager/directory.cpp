#include "components/transport_manager/directory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interfaces/collective/encoding.hpp"

namespace plait {

Credentials endpoint_credentials(const std::string& key, const std::string& job_secret) {
  return {.label = "endpoint " + key, .secret = key + job_secret};
}

Directory::Directory(Context& context, Sessions& sessions, int rank, std::string job_secret,
                     schema::Join::Reader join)
    : context_(context),
      sessions_(sessions),
      retry_levels_(join.getRetryLevels()),
      encrypts_(join.getEncrypts()),
      quality_{.traffic_class = join.getTrafficClass(), .service_level = join.getServiceLevel()},
      rank_(rank),
      job_secret_(std::move(job_secret)),
      transport_(join.getTransport()),
      added_link_(join.getLink()),
      topology_(decode(join.getTopology())) {
  for (const auto contact : join.getContacts()) {
    if (why_no_rdma_.empty() && contact.hasWhyNoRdma()) {
      why_no_rdma_ =
          fmt::format("rank {} has no RDMA: {}", entries_.size(), contact.getWhyNoRdma().cStr());
    }
    entries_.push_back({.local_address = contact.getLocalAddress(),
                        .network_address = contact.getNetworkAddress(),
                        .key = contact.getKey(),
                        .runtime = contact.getRuntime(),
                        .host = contact.getHost(),
                        .machine = contact.getMachine()});
  }
  int servers = 0;
  for (int pod = 0; std::cmp_less(pod, topology_.super_pods.size()); ++pod) {
    for (const Topology::Server& server : topology_.super_pods[pod]) {
      for (const int member : server) {
        entries_.at(member).super_pod = pod;
        entries_.at(member).server = servers;
      }
      ++servers;
    }
  }
}

int Directory::level_between(int one, int other) const {
  if (entries_[one].server == entries_[other].server) return 0;
  return entries_[one].super_pod == entries_[other].super_pod ? 1 : 2;
}

LinkKind Directory::kind_between(int one, int other) const {
  const int level = level_between(one, other);
  const LinkKind kind = topology_.links[level];
  const bool shares_memory =
      kind == LinkKind::shared_memory ||
      (level == 0 && !is_forced() && entries_[one].host == entries_[other].host);
  if (!shares_memory) return kind;
  return entries_[one].runtime == entries_[other].runtime ? LinkKind::same_process
                                                          : LinkKind::shared_memory;
}

void Directory::give_up_rdma(const std::string& cause) {
  std::ranges::replace(topology_.links, LinkKind::verbs, LinkKind::tcp);
  why_no_rdma_ = "RDMA does not work: " + cause;
}

Directory::Route Directory::route_to(int peer) const {
  const int level = level_between(rank_, peer);
  const LinkKind kind = kind_between(rank_, peer);
  if (!is_network(kind)) return {kind, level};
  if (is_forced()) return {kind, level, "the transport is set to " + transport_};
  const std::string reason = why_no_shared_memory(peer);
  return {kind, level, kind == LinkKind::verbs ? reason : reason + "; " + why_no_rdma_};
}

std::string Directory::why_no_shared_memory(int peer) const {
  if (shares_host_with(peer)) return "the topology puts them on different servers";
  if (entries_[peer].machine != entries_[rank_].machine) return "they are on different machines";
  return "they are on one machine, but share neither a network namespace nor a PLAIT_SOCKET_DIR";
}

// What goes to our own address stays on this host, whatever a forged contact may say of the peer.
bool Directory::encrypts_for(int peer) const {
  const auto without_port = [&](int rank) {
    const std::string_view address = entries_[rank].network_address;
    return address.substr(0, address.rfind(':'));
  };
  return encrypts_ && without_port(peer) != without_port(rank_);
}

std::shared_ptr<Connection> Directory::dial(int peer, bool local) const {
  if (local || (retry_levels_ >> route_to(peer).level & 1U) == 0) return dial_plainly(peer, local);
  return std::make_shared<Connection>(context_, sessions_.open(peer), most_handshake_bytes);
}

std::shared_ptr<Connection> Directory::dial_plainly(int peer, bool local) const {
  return std::make_shared<Connection>(
      context_,
      plait::dial(context_.services().network, address_of(peer, local), credentials_of(peer),
                  encrypts_for(peer) ? Protection::encrypted : Protection::clear),
      most_handshake_bytes);
}

}  // namespace plait
