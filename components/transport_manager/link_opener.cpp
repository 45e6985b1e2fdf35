#include "components/transport_manager/link_opener.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "components/transport_manager/links/verbs.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

using schema::Handshake;

/// Descriptors in flight count against `ulimit -n`, summed over all of a user's processes.
constexpr int most_open_calls = 2;

}  // namespace

LinkOpener::LinkOpener(LinkDrivers& drivers, Group& group, const Directory& directory,
                       const Budget& budget, Handlers handlers, Handshake::Purpose purpose)
    : drivers_(drivers),
      group_(group),
      directory_(directory),
      budget_(budget),
      purpose_(purpose),
      handlers_(std::move(handlers)) {}

LinkShape LinkOpener::shape_of(Key key) const {
  const LinkKind kind = directory_.kind_between(group_.rank(), key.second);
  LinkShape shape = budget_.shape(key.first, kind);
  shape.encrypted = is_network(kind) && directory_.encrypts_for(key.second);
  shape.quality = directory_.quality();
  return shape;
}

void LinkOpener::reserve_pinning(std::size_t most_links) {
  std::vector<Key> keys;
  std::vector<LinkShape> shapes;
  for (int peer = 0; peer < group_.size(); ++peer) {
    if (peer == group_.rank() || directory_.kind_between(group_.rank(), peer) != LinkKind::verbs)
      continue;
    for (const Lane lane : {Lane::collective, Lane::point_to_point})
      shapes.push_back(shape_of(keys.emplace_back(lane, peer)));
  }
  shapes.resize(std::min(shapes.size(), most_links));
  const auto reserves = plait::reserve_pinning(drivers_.of(link_name(LinkKind::verbs)), shapes);
  for (std::size_t i = 0; i < reserves.size(); ++i) reserves_[keys[i]] = reserves[i];
}

void LinkOpener::open(Lane lane, int peer) {
  if (!wanted_.emplace(lane, peer).second) return;
  if (peer == group_.rank()) {
    group_.add_link(lane, peer, drivers_.loop_link(budget_.shape(lane)));
    handlers_.on_open(lane, peer);
  } else {
    undialled_.emplace_back(lane, peer);
    dial_more();
  }
}

void LinkOpener::dial_more() {
  const auto is_ours = [](const auto& attempt) { return attempt.second.ours; };
  while (!undialled_.empty() && std::ranges::count_if(attempts_, is_ours) < most_open_calls) {
    const Key key = undialled_.front();
    undialled_.pop_front();
    if (group_.link(key.first, key.second) != nullptr || attempts_.contains(key)) continue;
    try {
      dial(key);
    } catch (...) {
      give_up(key, current_error());
    }
  }
}

LinkOpener::Attempt& LinkOpener::begin(Key key, std::shared_ptr<Connection> connection, bool ours) {
  const LinkKind kind = directory_.route_to(key.second).kind;
  const std::string& added = directory_.added_link();
  // The new end needs the pinned memory of both.
  reserves_.erase(key);
  attempts_.erase(key);
  return attempts_[key] = {
             std::move(connection),
             drivers_.of(added.empty() ? link_name(kind) : added).begin(shape_of(key)), ours};
}

void LinkOpener::dial(Key key) {
  const bool local = !is_network(directory_.route_to(key.second).kind);
  const Attempt& attempt = begin(key, directory_.dial(key.second, local), true);
  const LinkEnd::Offer offer = attempt.end->offer();
  attempt.connection->send<Handshake>(
      [&](Handshake::Builder packet) {
        auto hello = packet.initHello();
        hello.setRank(group_.rank());
        hello.setPurpose(purpose_);
        hello.setLane(static_cast<std::uint8_t>(key.first));
        hello.setOffer(data_of(offer.bytes));
      },
      offer.descriptors);
  listen(key);
}

void LinkOpener::answer(Caller caller) {
  const Key key{caller.lane, caller.rank};
  const auto own = attempts_.find(key);
  if (group_.link(caller.lane, caller.rank) != nullptr ||
      (own != attempts_.end() && (!own->second.ours || group_.rank() < caller.rank))) {
    caller.connection->send<Handshake>([](Handshake::Builder packet) { packet.setCrossed(); });
    return;
  }
  try {
    const Attempt& attempt = begin(key, caller.connection, false);
    const LinkEnd::Offer offer = attempt.end->offer();
    attempt.end->take(caller.offer, std::move(caller.descriptors));
    attempt.connection->send<Handshake>(
        [&](Handshake::Builder packet) { packet.setWelcome(data_of(offer.bytes)); },
        offer.descriptors);
    listen(key);
  } catch (...) {
    give_up(key, current_error());
  }
  dial_more();
}

void LinkOpener::listen(Key key) {
  attempts_.at(key).connection->listen(
      [this, key](const Packet& packet, std::vector<Descriptor>& descriptors) {
        hear(key, packet.as<Handshake>(), descriptors);
        dial_more();
      },
      [this, key](const Error& cause) {
        give_up(key, cause);
        dial_more();
      });
}

void LinkOpener::hear(Key key, Handshake::Reader packet, std::vector<Descriptor>& descriptors) {
  Attempt& attempt = attempts_.at(key);
  if (attempt.ours && packet.isCrossed()) {
    attempts_.erase(key);
    return;
  }
  if (attempt.ours && packet.isWelcome()) {
    attempt.end->take(text_of(packet.getWelcome()), std::move(descriptors));
    attempt.connection->send<Handshake>([](Handshake::Builder ready) { ready.setReady(); });
  } else if (attempt.ours || !packet.isReady()) {
    throw Error(ErrorKind::internal, "it does not follow the protocol");
  }
  group_.add_link(key.first, key.second, attempt.end->finish(attempt.connection->release()));
  attempts_.erase(key);
  handlers_.on_open(key.first, key.second);
}

void LinkOpener::give_up(Key key, const Error& cause) {
  attempts_.erase(key);
  if (cause.kind() == ErrorKind::peer_lost) {
    // Whether it died or left in good order is for the control channel to say.
    group_.mark_left(key.second);
  } else {
    handlers_.on_error(
        {cause.kind(), fmt::format("on group \"{}\", rank {} cannot open a link to rank {}: {}",
                                   group_.name(), group_.rank(), key.second, cause.what())});
  }
}

}  // namespace plait
