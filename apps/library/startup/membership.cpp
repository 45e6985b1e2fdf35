// How a rank comes into a communicator, and leaves it.

#include <fmt/format.h>

#include "apps/library/communicator_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "interfaces/actor_names.hpp"
#include "interfaces/current_error.hpp"
#include "interfaces/limits.hpp"
#include "interfaces/schemas/dispatcher.capnp.h"
#include "interfaces/schemas/peers.capnp.h"
#include "platform/packet.hpp"

namespace plait::detail {
namespace {

using schema::Card;

/// Every rank compares each card with rank 0's, and so comes to the same error.
void check_agreement(const std::vector<Packet>& cards) {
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

}  // namespace

CommunicatorState::CommunicatorState(const Runtime& runtime, const Settings& settings, int rank,
                                     int size)
    : runtime_(runtime), settings_(settings), rank_(rank), size_(size) {
  if (size < 1 || size > most_ranks || rank < 0 || rank >= size) {
    throw Error(
        ErrorKind::invalid_argument,
        fmt::format("there is no rank {} of {}: a communicator has 1 to {} ranks, counted from 0",
                    rank, size, most_ranks));
  }
  const std::shared_ptr<RuntimeCore>& core = Access::core(runtime);
  try {
    core->ask<schema::CheckSetting>(actors::collective_planner, [&](auto request) {
      request.setAlgorithm(settings.algorithm);
    });
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{} is \"{}\": {}", settings.algorithm_origin,
                                          settings.algorithm, error.what()));
  }
  const Payload located =
      core->ask<schema::Locate>(actors::topology_matcher, [](auto /*request*/) {});
  for (auto& array : block_arrays) array.resize(size);

  const auto group = std::make_shared<Group>(settings.name, rank, size, core->threads());
  member_ = std::make_shared<Member>(core, core->threads(), group, core->handles().put(group));
  try {
    const Payload opened = core->ask<schema::OpenEndpoint>(
        actors::transport_manager, [&](auto request) { request.setGroup(member_->group_handle); });
    card_ = serialize<Card>([&](Card::Builder card) {
      card.setProtocol(protocol_version);
      card.setSize(size);
      card.setSettings(settings.agreed_part());
      card.setContact(opened.as<schema::OpenEndpoint::Reply>().getContact());
      card.setWhereabouts(located.as<schema::Locate::Reply>().getWhereabouts());
    });
  } catch (...) {
    leave();
    throw;
  }
}

void CommunicatorState::join(std::span<const std::string> card_bytes, Milliseconds timeout,
                             bool crowded) try {
  RuntimeCore& core = *member_->core;
  const std::vector<Packet> cards(card_bytes.begin(), card_bytes.end());
  check_agreement(cards);
  const Payload matched = core.ask<schema::Match>(actors::topology_matcher, [&](auto request) {
    auto ranks = request.initRanks(size_);
    for (int rank = 0; rank < size_; ++rank)
      ranks.setWithCaveats(rank, cards[rank].as<Card>().getWhereabouts());
  });
  const auto topology = matched.as<schema::Match::Reply>().getTopology();
  spins_ = crowded || topology.getCrowded() ? 0 : spins_with_own_core;

  const auto fill_join = [&](auto request) {
    request.setGroup(member_->group_handle);
    auto contacts = request.initContacts(size_);
    for (int rank = 0; rank < size_; ++rank)
      contacts.setWithCaveats(rank, cards[rank].as<Card>().getContact());
    request.setTopology(topology);
    request.setTransport(settings_.transport);
    request.setBufferBytes(settings_.buffer_bytes);
  };
  const Payload joined = core.ask<schema::Join>(actors::transport_manager, fill_join, timeout);
  const auto budget = joined.as<schema::Join::Reply>();

  const Payload attached = core.ask<schema::AttachGroup>(actors::dispatcher, [&](auto request) {
    request.setGroup(member_->group_handle);
    request.setMessageFrameBytes(budget.getMessageFrameBytes());
    auto setting = request.initSetting();
    setting.setTopology(topology);
    setting.setAlgorithm(settings_.algorithm);
    setting.setFrameBytes(budget.getFrameBytes());
    setting.setScratchBytes(budget.getScratchBytes());
  });
  member_->messenger =
      core.handles().take<Messenger>(attached.as<schema::AttachGroup::Reply>().getMessenger());
} catch (...) {
  member_->fail(current_error());
  throw current_error();
}

CommunicatorState::~CommunicatorState() {
  if (member_->queued.load() > 0) {
    member_->fail(
        {ErrorKind::aborted,
         fmt::format("rank {} destroyed group \"{}\" with calls pending", rank_, settings_.name)});
    // Those that have not begun will find the group failed, and touch nothing.
    wait_until(member_->scheduler, never, [this] { return member_->running.load() == 0; });
  }
  leave();
}

void CommunicatorState::leave() {
  RuntimeCore& core = *member_->core;
  const auto name_group = [this](auto request) { request.setGroup(member_->group_handle); };
  try {
    if (member_->messenger) core.ask<schema::DetachGroup>(actors::dispatcher, name_group);
    core.ask<schema::CloseEndpoint>(actors::transport_manager, name_group);
  } catch (const std::exception&) {
    // There was no endpoint, or no memory. What is left goes when the runtime stops.
  }
  core.handles().erase(member_->group_handle);
}

}  // namespace plait::detail
