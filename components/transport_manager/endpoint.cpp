#include "components/transport_manager/endpoint.hpp"

#include <fmt/format.h>

#include "interfaces/encoding.hpp"

namespace plait {

using schema::Handshake;

Endpoint::Endpoint(Context& context, Switchboard& switchboard, Handle group)
    : context_(context),
      switchboard_(switchboard),
      handle_(group),
      group_(context.services().handles.get<Group>(group)),
      control_(context, *group_, [this] { announce_failure(); }),
      contact_(switchboard.plug_in(
          {.on_caller = [this](Caller caller) { answer(std::move(caller)); },
           .on_error =
               [this](const Error& error) {
                 control_.fail(
                     {error.kind(), fmt::format("on group \"{}\", rank {} {}", group_->name(),
                                                group_->rank(), error.what())});
               }})) {}

Endpoint::~Endpoint() { switchboard_.unplug(contact_); }

void Endpoint::join(schema::Join::Reader request, const Responder& responder) {
  if (links_ || std::cmp_not_equal(request.getContacts().size(), group_->size())) {
    throw Error(ErrorKind::internal, "an endpoint joins once, with a contact for each rank");
  }
  if (group_->failed()) throw group_->cause();
  for (const auto contact : request.getContacts()) {
    contacts_.push_back({contact.getLocalAddress(), std::string(text_of(contact.getKey()))});
  }
  budget_ = divide_budget(decode(request.getTopology()), request.getBufferBytes());
  links_.emplace(
      switchboard_, context_.services().device, *group_, contacts_, budget_,
      LinkOpener::Handlers{.on_open = [this](Lane lane, int peer,
                                             LinkKind kind) { announce_link(lane, peer, kind); },
                           .on_error = [this](const Error& error) { control_.fail(error); }});
  for (const int peer : control_neighbours(group_->rank(), group_->size())) {
    if (peer > group_->rank()) dial_neighbour(peer);
  }
  joining_ = responder;
  for (Caller& caller : std::exchange(early_callers_, {})) answer(std::move(caller));
  finish_join();
}

void Endpoint::dial_neighbour(int peer) {
  const auto connection = dialled_neighbours_[peer] = switchboard_.dial(contacts_[peer]);
  connection->send<Handshake>([&](Handshake::Builder packet) {
    auto hello = packet.initHello();
    hello.setKey(data_of(contacts_[peer].key));
    hello.setRank(group_->rank());
    hello.setControl(true);
  });
  connection->listen(
      [this, peer](const Packet& packet, auto& /*descriptors*/) {
        if (!packet.as<Handshake>().isWelcome())
          throw Error(ErrorKind::internal, "it did not welcome us");
        control_.add(peer, dialled_neighbours_.extract(peer).mapped());
        finish_join();
      },
      [this, peer](const Error& cause) {
        dialled_neighbours_.erase(peer);
        control_.fail({ErrorKind::peer_lost,
                       fmt::format("on group \"{}\", rank {} cannot reach rank {}: {}",
                                   group_->name(), group_->rank(), peer, cause.what())});
      });
}

void Endpoint::answer(Caller caller) {
  if (caller.rank < 0 || caller.rank >= group_->size() || caller.rank == group_->rank()) return;
  if (!links_) {
    early_callers_.push_back(std::move(caller));
  } else if (!caller.control) {
    links_->answer(std::move(caller));
  } else if (control_.expects(caller.rank)) {
    caller.connection->send<Handshake>([](Handshake::Builder packet) { packet.initWelcome(0); });
    control_.add(caller.rank, caller.connection);
    finish_join();
  }
}

void Endpoint::finish_join() {
  if (!control_.is_complete()) return;
  joining_.reply<schema::Join::Reply>([&](auto reply) {
    reply.setFrameBytes(budget_.shape(Lane::collective).frame_bytes);
    reply.setMessageFrameBytes(budget_.shape(Lane::point_to_point).frame_bytes);
    reply.setScratchBytes(budget_.scratch_bytes);
  });
}

void Endpoint::open_link(Lane lane, int peer) {
  if (!links_ || static_cast<std::size_t>(lane) >= lane_count || peer < 0 ||
      peer >= group_->size()) {
    throw Error(ErrorKind::internal, fmt::format("there can be no such link to rank {}", peer));
  }
  links_->open(lane, peer);
}

void Endpoint::leave(std::function<void()> on_gone) {
  switchboard_.unplug(contact_);
  links_.reset();
  dialled_neighbours_.clear();
  for (int peer = 0; peer < group_->size(); ++peer) {
    for (const Lane lane : {Lane::collective, Lane::point_to_point}) {
      if (Link* link = group_->link(lane, peer)) link->close();
    }
  }
  control_.leave(std::move(on_gone));
}

void Endpoint::announce_failure() {
  const Error cause = group_->cause();
  joining_.fail(cause);
  context_.services().log.warn(fmt::format("rank {}: {}", group_->rank(), cause.what()));
  context_.publish(Payload::make<schema::GroupFailed>([&](auto event) {
    event.setGroup(handle_);
    encode(cause, event.initCause());
  }));
}

void Endpoint::announce_link(Lane lane, int peer, LinkKind kind) {
  context_.services().log.info(fmt::format("group \"{}\": rank {} to rank {}: {}", group_->name(),
                                           group_->rank(), peer, name_of(kind)));
  context_.publish(Payload::make<schema::LinkOpened>([&](auto event) {
    event.setGroup(handle_);
    event.setLane(static_cast<std::uint8_t>(lane));
    event.setPeer(peer);
  }));
}

}  // namespace plait
