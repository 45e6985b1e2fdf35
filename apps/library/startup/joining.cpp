// Ranks swap twice. First *cards*, which say where each is; only then does a rank know whether it
// must listen on a network, and on which. Then *contacts*, which say where each listens.

#include "apps/library/startup/joining.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "apps/library/runtime_core.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/host/current_error.hpp"
#include "interfaces/schemas/collective_planner.capnp.h"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/schemas/peers.capnp.h"
#include "platform/net/addresses.hpp"
#include "platform/net/authentication.hpp"
#include "platform/net/own_address.hpp"
#include "platform/net/packet.hpp"

namespace plait {
namespace {

using schema::Card;
using schema::Contact;
using Packets = std::vector<Packet>;

/// Every rank compares each card with rank 0's, and so comes to the same error.
void check_agreement(const Packets& cards) {
  const auto first = cards[0].as<Card>();
  for (std::size_t rank = 1; rank < cards.size(); ++rank) {
    const auto card = cards[rank].as<Card>();
    const auto require = [&](std::string_view what, const auto& theirs, const auto& firsts) {
      if (theirs == firsts) return;
      throw Error(ErrorKind::mismatch,
                  fmt::format("ranks must agree on {}, but rank 0 has {} and rank {} has {}", what,
                              firsts, rank, theirs));
    };
    require("the version of Plait's protocol", card.getProtocol(), first.getProtocol());
    require("the number of ranks", card.getSize(), first.getSize());
    require("their settings", std::string(card.getSettings()), std::string(first.getSettings()));
  }
}

class Joining {
 public:
  Joining(detail::CommunicatorState& state, const Introduction& introduction)
      : state_(state),
        core_(*detail::Access::core(state.runtime())),
        settings_(state.settings()),
        introduction_(introduction) {}

  void run() {
    const Payload located = locate(core_);
    const auto whereabouts = located.as<schema::Locate::Reply>().getWhereabouts();
    const OwnAddress address = guess_own_address(settings_.root_host);
    const Packets cards = swap<Card>([&](Card::Builder card) {
      card.setProtocol(protocol_version);
      card.setSize(introduction_.seat.size);
      card.setSettings(settings_.agreed_part());
      card.setWhereabouts(whereabouts);
      card.setAddress(address.host);
    });
    check_agreement(cards);
    if (const int ranks = Topology{.super_pods = settings_.layout}.size();
        ranks != 0 && ranks != introduction_.seat.size) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("{} has {} ranks, but the job has {}", settings_.topology_origin,
                              ranks, introduction_.seat.size));
    }

    const Payload opened = open_endpoint(whereabouts, network_host(cards, address));
    const auto contact = opened.as<schema::OpenEndpoint::Reply>().getContact();
    const Packets contacts = swap_bytes(serialize_copy(contact));
    introduction_.on_swapped();

    Payload matched = match(cards, all_have_rdma(contacts));
    const Payload joined = connect(matched.as<schema::Match::Reply>().getTopology(), contacts);
    if (const auto reply = joined.as<schema::Join::Reply>(); reply.hasWhyNoRdma()) {
      require_no_verbs(fmt::format("RDMA does not work: {}", reply.getWhyNoRdma().cStr()));
      matched = match(cards, false);
    }
    const auto topology = matched.as<schema::Match::Reply>().getTopology();
    attach(topology, joined, contacts);
  }

 private:
  template <class Root, class Fill>
  Packets swap(Fill fill) {
    return swap_bytes(serialize<Root>(fill));
  }

  Packets swap_bytes(const std::string& own) {
    std::vector<std::string> all = introduction_.swap(own);
    // What is encrypted depends on this rank's address, so a store gets no say in that.
    all.at(introduction_.seat.rank) = own;
    return {all.begin(), all.end()};
  }

  /// Empty if no link or control connection will use TCP. A job on one host stays on loopback.
  [[nodiscard]] std::string network_host(const Packets& cards, const OwnAddress& own) const {
    const auto host_of = [](const Packet& card) {
      return card.as<Card>().getWhereabouts().getHost();
    };
    const auto own_host = host_of(cards[introduction_.seat.rank]);
    const auto elsewhere =
        std::ranges::find_if(cards, [&](const Packet& card) { return host_of(card) != own_host; });
    if (elsewhere != cards.end()) {
      const std::string other = elsewhere->as<Card>().getAddress();
      return own.is_certain || is_loopback(other) ? own.host : route_to(other).value_or(own.host);
    }
    const bool has_servers = Topology{.super_pods = settings_.layout}.server_count() > 1;
    if (settings_.transport == "shm" || (settings_.transport == "auto" && !has_servers)) return "";
    // Containers that share a socket directory each have a loopback of their own.
    const auto container_of = [](const Packet& card) {
      return card.as<Card>().getWhereabouts().getContainer();
    };
    const bool one_container = std::ranges::all_of(
        cards, [&](const Packet& card) { return container_of(card) == container_of(cards[0]); });
    return one_container ? "127.0.0.1" : own.host;
  }

  Payload open_endpoint(schema::Whereabouts::Reader whereabouts, const std::string& network_host) {
    return core_.ask<schema::OpenEndpoint>(actors::transport_manager, [&](auto request) {
      request.setGroup(state_.group_handle());
      request.setWhereabouts(whereabouts);
      request.setNetworkHost(network_host);
      request.setWantsRdma(!network_host.empty() && settings_.transport != "tcp");
      request.setSecret(settings_.secret);
    });
  }

  void require_no_verbs(const std::string& cause) const {
    if (settings_.transport == "verbs")
      throw Error(ErrorKind::invalid_argument, "the transport is verbs, but " + cause);
  }

  [[nodiscard]] bool all_have_rdma(const Packets& contacts) const {
    const auto without = std::ranges::find_if(
        contacts, [](const Packet& contact) { return contact.as<Contact>().hasWhyNoRdma(); });
    if (without == contacts.end()) return true;
    require_no_verbs(fmt::format("rank {} cannot use RDMA: {}", without - contacts.begin(),
                                 without->as<Contact>().getWhyNoRdma().cStr()));
    return false;
  }

  Payload match(const Packets& cards, bool with_rdma) {
    return core_.ask<schema::Match>(actors::topology_matcher, [&](auto request) {
      auto ranks = request.initRanks(cards.size());
      for (unsigned rank = 0; rank < cards.size(); ++rank)
        ranks.setWithCaveats(rank, cards[rank].as<Card>().getWhereabouts());
      encode(settings_.layout, request.initLayout().initSuperPods(settings_.layout.size()));
      request.setTransport(settings_.transport);
      request.setAllHaveRdma(with_rdma);
    });
  }

  Payload connect(schema::Topology::Reader topology, const Packets& contacts) {
    const auto fill = [&](schema::Join::Builder request) {
      request.setGroup(state_.group_handle());
      auto list = request.initContacts(contacts.size());
      for (unsigned rank = 0; rank < contacts.size(); ++rank)
        list.setWithCaveats(rank, contacts[rank].as<Contact>());
      request.setTopology(topology);
      request.setTransport(settings_.transport);
      request.setLink(settings_.link);
      request.setBufferBytes(settings_.buffer_bytes);
      request.setHeartbeatLimitMs(settings_.heartbeat_timeout.count());
      request.setRetryLevels(settings_.retry_levels);
      request.setEncrypts(settings_.encrypts);
      request.setTrafficClass(settings_.rdma_traffic_class);
      request.setServiceLevel(settings_.rdma_service_level);
      request.setTimeoutMs(
          time_until(introduction_.deadline, core_.threads().now(), Milliseconds(5000)).count());
    };
    return core_.ask_patiently<schema::Join>(actors::transport_manager, fill, introduction_.check);
  }

  void attach(schema::Topology::Reader topology, const Payload& joined, const Packets& contacts) {
    const auto first = contacts[0].as<Contact>();
    const auto budget = joined.as<schema::Join::Reply>();
    const Payload attached = core_.ask<schema::AttachGroup>(actors::dispatcher, [&](auto request) {
      request.setGroup(state_.group_handle());
      request.setMessageFrameBytes(budget.getMessageFrameBytes());
      request.setIdentity(std::hash<std::string>()(first.getLocalAddress()) >> 16U);
      request.setOneMachine(std::ranges::all_of(contacts, [&](const Packet& contact) {
        return contact.as<Contact>().getMachine() == first.getMachine();
      }));
      auto setting = request.initSetting();
      setting.setTopology(topology);
      setting.setAlgorithm(settings_.algorithm);
      setting.setStrict(settings_.strict);
      setting.setFrameBytes(budget.getFrameBytes());
      setting.setScratchBytes(budget.getScratchBytes());
    });
    const Topology levels = decode(topology);
    state_.attach(
        core_.handles().take<Messenger>(attached.as<schema::AttachGroup::Reply>().getMessenger()),
        topology.getCrowded() || settings_.crowded,
        levels.server_count() > 1 || is_network(levels.links[0]));
  }

  detail::CommunicatorState& state_;
  RuntimeCore& core_;
  const Settings& settings_;
  const Introduction& introduction_;
};

}  // namespace

void check_algorithm(RuntimeCore& core, const Settings& settings) {
  try {
    core.ask<schema::CheckSetting>(actors::collective_planner, [&](auto request) {
      request.setAlgorithm(settings.algorithm);
      request.setStrict(settings.strict);
    });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_argument) throw;
    throw Error(error.kind(), fmt::format("{} is \"{}\": {}", settings.algorithm_origin,
                                          settings.algorithm, error.what()));
  }
}

Payload locate(RuntimeCore& core) {
  return core.ask<schema::Locate>(actors::topology_matcher, [&](auto request) {
    request.setSocketDirectory(core.socket_directory());
  });
}

std::unique_ptr<detail::CommunicatorState> join(const Runtime& runtime, const Settings& settings,
                                                const Introduction& introduction) {
  auto state = std::make_unique<detail::CommunicatorState>(
      runtime, settings, introduction.seat.rank, introduction.seat.size);
  try {
    Joining(*state, introduction).run();
    return state;
  } catch (...) {
    state->order()->fail(current_error());
    throw current_error();
  }
}

}  // namespace plait
