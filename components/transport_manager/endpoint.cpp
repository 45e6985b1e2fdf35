#include "components/transport_manager/endpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interfaces/encoding.hpp"
#include "interfaces/text.hpp"
#include "platform/addresses.hpp"
#include "platform/random.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using schema::Handshake;

constexpr Milliseconds probe_interval = 200ms;
/// How long a rank that leaves waits for neighbours to hang up, and for its last frames to arrive.
constexpr Milliseconds farewell_time = 500ms;
constexpr Milliseconds delivery_time = 10s;

}  // namespace

Endpoint::Endpoint(Context& context, LinkDrivers& drivers, schema::OpenEndpoint::Reader request)
    : context_(context),
      drivers_(drivers),
      handle_(request.getGroup()),
      group_(context.services().handles.get<Group>(handle_)),
      control_(context, *group_, [this] { announce_failure(); }),
      key_(random_hex(16)),
      job_secret_(request.getSecret()),
      why_no_rdma_(request.getWantsRdma() ? drivers.why_no_rdma() : "it is not wanted"),
      local_acceptor_(listen("unix:plait-" + random_hex(12))),
      network_acceptor_(request.getNetworkHost().size() == 0
                            ? nullptr
                            : listen(tcp_address({request.getNetworkHost()}))) {}

std::shared_ptr<Acceptor> Endpoint::listen(const std::string& address) {
  const auto on_caller = [this](const std::shared_ptr<Connection>& connection, const Packet& first,
                                std::vector<Descriptor>& descriptors) {
    if (!first.as<Handshake>().isHello()) return;
    const auto hello = first.as<Handshake>().getHello();
    const int rank = hello.getRank();
    if (rank < 0 || rank >= group_->size() || rank == group_->rank() ||
        hello.getLane() >= lane_count)
      return;
    answer({connection, rank, hello.getPurpose(), static_cast<Lane>(hello.getLane()),
            std::string(text_of(hello.getOffer())), std::move(descriptors)});
  };
  const auto on_error = [this](const Error& error) {
    control_.fail({error.kind(), fmt::format("on group \"{}\", rank {} {}", group_->name(),
                                             group_->rank(), error.what())});
  };
  return Acceptor::open(context_, {address, endpoint_credentials(key_, job_secret_),
                                   most_handshake_bytes, on_caller, on_error});
}

void Endpoint::describe(schema::OpenEndpoint::Reader request,
                        schema::Contact::Builder contact) const {
  contact.setLocalAddress(local_acceptor_->address());
  if (network_acceptor_) contact.setNetworkAddress(network_acceptor_->address());
  contact.setKey(key_);
  contact.setRuntime(drivers_.runtime_name());
  contact.setHost(request.getWhereabouts().getHost());
  contact.setMachine(request.getWhereabouts().getMachine());
  if (!why_no_rdma_.empty()) contact.setWhyNoRdma(why_no_rdma_);
}

void Endpoint::join(schema::Join::Reader request, const Responder& responder) {
  if (directory_ || std::cmp_not_equal(request.getContacts().size(), group_->size())) {
    throw Error(ErrorKind::internal, "an endpoint joins once, with a contact for each rank");
  }
  if (group_->failed()) throw group_->cause();
  directory_.emplace(context_, group_->rank(), job_secret_, request);
  budget_ = divide_budget(directory_->topology(), request.getBufferBytes());
  links_.emplace(
      drivers_, context_.services().device, *group_, *directory_, budget_,
      LinkOpener::Handlers{.on_open = [this](Lane lane, int peer) { announce_link(lane, peer); },
                           .on_error = [this](const Error& error) { control_.fail(error); }});
  for (const int peer : control_.missing()) {
    if (peer > group_->rank()) dial_neighbour(peer, Purpose::CONTROL);
  }
  joining_ = responder;
  join_deadline_ = later(context_.now(), Milliseconds(request.getTimeoutMs()));
  timer_ = context_.after(probe_interval, [this] { probe_missing_neighbours(); });
  for (Caller& caller : std::exchange(early_callers_, {})) answer(std::move(caller));
  finish_join();
}

// The lower rank of a pair dials, and so learns of a death. The higher one would just wait.
void Endpoint::probe_missing_neighbours() {
  if (control_.missing().empty() || group_->failed()) return;
  if (context_.now() >= join_deadline_) {
    control_.fail(
        {ErrorKind::timeout,
         fmt::format("start-up timed out: on group \"{}\", rank {} has no connection to {}; if "
                     "they are on other machines, "
                     "check the firewall, or choose the network with PLAIT_SOCKET_IFNAME",
                     group_->name(), group_->rank(), describe_ranks(control_.missing()))});
    return;
  }
  timer_ = context_.after(probe_interval, [this] { probe_missing_neighbours(); });
  for (const int peer : control_.missing()) {
    if (!dialled_neighbours_.contains(peer)) dial_neighbour(peer, Purpose::PROBE);
  }
}

void Endpoint::dial_neighbour(int peer, Purpose purpose) {
  const auto connection = dialled_neighbours_[peer] =
      directory_->dial(peer, directory_->shares_host_with(peer));
  connection->send<Handshake>([&](Handshake::Builder packet) {
    packet.initHello().setRank(group_->rank());
    packet.getHello().setPurpose(purpose);
  });
  connection->listen(
      [this, peer, purpose](const Packet& packet, auto& /*descriptors*/) {
        if (!packet.as<Handshake>().isWelcome())
          throw Error(ErrorKind::internal, "it did not welcome us");
        const auto welcomed = dialled_neighbours_.extract(peer);
        if (purpose == Purpose::CONTROL) control_.add(peer, welcomed.mapped());
        finish_join();
      },
      [this, peer](const Error& cause) {
        dialled_neighbours_.erase(peer);
        if (!control_.expects(peer)) return;
        control_.fail({ErrorKind::peer_lost,
                       fmt::format("on group \"{}\", rank {} cannot reach rank {} at {}: {}",
                                   group_->name(), group_->rank(), peer,
                                   directory_->address_of(peer, directory_->shares_host_with(peer)),
                                   cause.what())});
      });
}

void Endpoint::answer(Caller caller) {
  const auto welcome = [&] {
    caller.connection->send<Handshake>([](Handshake::Builder packet) { packet.initWelcome(0); });
  };
  if (caller.purpose == Purpose::PROBE) {
    welcome();
  } else if (!links_) {
    early_callers_.push_back(std::move(caller));
  } else if (caller.purpose == Purpose::LINK) {
    links_->answer(std::move(caller));
  } else if (control_.expects(caller.rank)) {
    welcome();
    control_.add(caller.rank, caller.connection);
    finish_join();
  }
}

void Endpoint::finish_join() {
  if (!control_.missing().empty()) return;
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

std::vector<Link*> Endpoint::open_links() const {
  std::vector<Link*> links;
  for (int peer = 0; peer < group_->size(); ++peer) {
    for (const Lane lane : {Lane::collective, Lane::point_to_point}) {
      if (Link* link = group_->link(lane, peer)) links.push_back(link);
    }
  }
  return links;
}

void Endpoint::leave(const std::function<void()>& on_gone) {
  context_.cancel(timer_);
  local_acceptor_.reset();
  network_acceptor_.reset();
  links_.reset();
  dialled_neighbours_.clear();
  control_.leave();
  for (Link* link : open_links()) link->close();
  linger(context_.now(), on_gone);
}

void Endpoint::linger(TimePoint since, const std::function<void()>& on_gone) {
  const auto waited = std::chrono::floor<Milliseconds>(context_.now() - since);
  const bool heard = control_.all_hung_up() || waited >= farewell_time;
  if (heard && (group_->failed() || waited >= delivery_time ||
                std::ranges::all_of(open_links(), &Link::has_delivered))) {
    on_gone();
  } else {
    timer_ = context_.after(1ms + waited / 4, [=, this] { linger(since, on_gone); });
  }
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

void Endpoint::announce_link(Lane lane, int peer) {
  if (peer != group_->rank()) {
    const Directory::Route route = directory_->route_to(peer);
    context_.services().log.info(
        fmt::format("group \"{}\": rank {} to rank {}, for {}: {}{}{}", group_->name(),
                    group_->rank(), peer, lane == Lane::collective ? "collectives" : "messages",
                    name_of(route.kind), route.reason.empty() ? "" : ", because ", route.reason));
  }
  context_.publish(Payload::make<schema::LinkOpened>([&](auto event) {
    event.setGroup(handle_);
    event.setLane(static_cast<std::uint8_t>(lane));
    event.setPeer(peer);
  }));
}

}  // namespace plait
