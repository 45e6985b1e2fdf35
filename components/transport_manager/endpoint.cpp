#include "components/transport_manager/endpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/text.hpp"
#include "platform/net/addresses.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/random.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using schema::Handshake;

constexpr Milliseconds probe_interval = 200ms;
/// How long a rank that leaves waits for neighbours to hang up, and for its last frames to arrive.
constexpr Milliseconds farewell_time = 500ms;
constexpr Milliseconds delivery_time = 10s;

std::string gone_on_packet() {
  return serialize<Handshake>([](Handshake::Builder packet) { packet.setGoneOn(); });
}

}  // namespace

Endpoint::Endpoint(Context& context, LinkDrivers& drivers, schema::OpenEndpoint::Reader request)
    : context_(context),
      drivers_(drivers),
      handle_(request.getGroup()),
      group_(context.services().handles.get<Group>(handle_)),
      calls_file_(create_memory_file("plait-calls", sizeof(CallLog))),
      sessions_(context, group_->rank(),
                [this](int peer) {
                  return directory_ ? directory_->dial_plainly(peer, false) : nullptr;
                }),
      control_(context, *group_,
               {.on_failure = [this] { announce_failure(); },
                .on_farewell =
                    [this] {
                      if (ring_closer_) ring_closer_->close_soon();
                    },
                .on_notice = [this](int neighbour, auto notice) { hear(neighbour, notice); }}),
      stalls_(context, *group_, control_),
      roll_call_(context, *group_, control_),
      key_(random_hex(16)),
      job_secret_(request.getSecret()),
      why_no_rdma_(request.getWantsRdma() ? drivers.why_no_rdma() : "it is not wanted"),
      local_acceptor_(listen("unix:plait-" + random_hex(12))),
      network_acceptor_(request.getNetworkHost().size() == 0
                            ? nullptr
                            : listen(tcp_address({request.getNetworkHost()}))) {
  const auto calls = map_object<CallLog>(calls_file_.get(), Access::write);
  std::construct_at(calls.get());
  group_->log_calls_in(calls);
}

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
  directory_.emplace(context_, sessions_, group_->rank(), job_secret_, request);
  budget_ = divide_budget(directory_->topology(), request.getBufferBytes());
  links_.emplace(
      drivers_, *group_, *directory_, budget_,
      LinkOpener::Handlers{.on_open = [this](Lane lane, int peer) { announce_link(lane, peer); },
                           .on_error = [this](const Error& error) { control_.fail(error); }});
  regrouping_.emplace(context_, *directory_, control_, group_->rank(), group_->size());
  const Topology& topology = directory_->topology();
  const Milliseconds silence_limit(request.getHeartbeatLimitMs());
  control_.set_up(silence_limit, is_network(topology.links[0]) || topology.server_count() > 1);
  ring_closer_.emplace(
      context_, *group_, control_, *directory_, [this](int peer) { return files_for(peer); },
      silence_limit);
  for (const int peer : control_.missing()) {
    if (peer > group_->rank()) dial_neighbour(peer, Purpose::CONTROL);
  }
  joining_ = responder;
  join_deadline_ = later(context_.now(), Milliseconds(request.getTimeoutMs()));
  timer_ = context_.after(probe_interval, [this] { probe_missing_neighbours(); });
  if (RdmaTrial::is_needed(*directory_, *group_)) try_rdma(request.getBufferBytes());
  for (Caller& caller : std::exchange(early_callers_, {})) answer(std::move(caller));
  finish_join();
}

void Endpoint::try_rdma(std::size_t buffer_bytes) {
  // A job that demands RDMA may well need fewer links than it could have.
  const auto reserve = [this] {
    links_->reserve_pinning(directory_->may_give_up_rdma() ? SIZE_MAX : 1);
  };
  const auto on_verdict = [=, this](const std::string& failure) {
    rdma_trial_.reset();
    rdma_failure_ = failure;
    if (!failure.empty() && directory_->may_give_up_rdma()) {
      links_->release_pinning();
      directory_->give_up_rdma(failure);
      budget_ = divide_budget(directory_->topology(), buffer_bytes);
      context_.services().log.warn(
          fmt::format("group \"{}\": rank {} uses TCP, because RDMA does not work: {}",
                      group_->name(), group_->rank(), failure));
    }
    for (Caller& caller : std::exchange(early_callers_, {})) answer(std::move(caller));
    finish_join();
  };
  rdma_trial_.emplace(context_, drivers_, *group_, *directory_, control_, join_deadline_,
                      RdmaTrial::Handlers{reserve, on_verdict});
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
  say_hello(*connection, group_->rank(), purpose, files_for(peer));
  connection->listen(
      [this, peer, purpose](const Packet& packet, const std::vector<Descriptor>& descriptors) {
        if (!packet.as<Handshake>().isWelcome())
          throw Error(ErrorKind::internal, "it did not welcome us");
        const auto welcomed = dialled_neighbours_.extract(peer);
        if (purpose == Purpose::CONTROL) add_neighbour(peer, welcomed.mapped(), descriptors);
      },
      [this, peer](const Error& cause) {
        dialled_neighbours_.erase(peer);
        if (!links_) control_.give_up_on(peer);  // Leaving.
        if (!control_.expects(peer)) return;
        const bool is_local = directory_->shares_host_with(peer);
        control_.fail({ErrorKind::peer_lost,
                       fmt::format("on group \"{}\", rank {} cannot reach rank {} at {}: {}{}",
                                   group_->name(), group_->rank(), peer,
                                   directory_->address_of(peer, is_local), cause.what(),
                                   is_local ? ""
                                            : "; if that address is wrong, choose it with "
                                              "PLAIT_IF_IP or PLAIT_SOCKET_IFNAME")});
      });
}

std::vector<int> Endpoint::files_for(int peer) const {
  if (!directory_->shares_host_with(peer)) return {};
  return {calls_file_.get(), context_.services().scheduler.vital_sign()};
}

void Endpoint::add_neighbour(int peer, const std::shared_ptr<Connection>& connection,
                             const std::vector<Descriptor>& descriptors) {
  control_.add(peer, connection, descriptors);
  finish_join();
}

void Endpoint::answer(Caller caller) {
  const bool is_awaited = control_.expects(caller.rank) &&
                          (caller.purpose == Purpose::CONTROL || caller.purpose == Purpose::PROBE);
  if (Sessions::concerns(caller)) {
    std::unique_ptr<Socket> opened = network_acceptor_ ? sessions_.answer(caller) : nullptr;
    if (opened) network_acceptor_->admit(std::move(opened));
  } else if (regrouped_ &&
             (caller.purpose == Purpose::PROBE || caller.purpose == Purpose::REPORT)) {
    caller.connection->send(gone_on_packet());
  } else if (directory_ && !links_ && !is_awaited) {
    return;  // Leaving.
  } else if (caller.purpose == Purpose::PROBE) {
    caller.welcome();
  } else if (!directory_ || (rdma_trial_ && caller.purpose == Purpose::LINK)) {
    early_callers_.push_back(std::move(caller));
  } else if (caller.purpose == Purpose::TRIAL) {
    if (rdma_trial_) rdma_trial_->answer(std::move(caller));
  } else if (caller.purpose == Purpose::LINK) {
    links_->answer(std::move(caller));
  } else if (caller.purpose == Purpose::REPORT) {
    regrouping_->take_report(caller);
  } else if (control_.expects(caller.rank)) {
    caller.welcome(files_for(caller.rank));
    add_neighbour(caller.rank, caller.connection, caller.descriptors);
  } else if (caller.purpose == Purpose::CONTROL) {
    ring_closer_->answer(caller);
  }
}

void Endpoint::hear(int neighbour, schema::Notice::Reader notice) {
  if (notice.isStalled()) {
    stalls_.report(notice.getRank(), decode(notice.getStalled()));
  } else if (notice.isRegrouped()) {
    note_regrouped();
  } else if (notice.isRdmaVerdict()) {
    if (rdma_trial_) rdma_trial_->hear(neighbour, notice.getRdmaVerdict());
  } else {
    roll_call_.hear(neighbour, notice);
  }
}

void Endpoint::regroup(
    schema::Regroup::Reader request,
    const std::function<std::string(const std::string&, const Credentials&)>& host_store,
    const Responder& responder) {
  if (!regrouping_) throw Error(ErrorKind::internal, "only a group that has joined can regroup");
  regrouping_responder_ = responder;
  if (std::exchange(regrouped_, false)) {
    note_regrouped();
    return;
  }
  const auto open_store = [=, this] {
    const std::string& own =
        network_acceptor_ ? network_acceptor_->address() : local_acceptor_->address();
    return host_store(
        network_acceptor_ ? own.substr(0, own.rfind(':')) + ":0" : "unix:plait-" + random_hex(12),
        directory_->credentials_of(group_->rank()));
  };
  const bool allows_minority = request.getAllowsMinority();
  regrouping_->begin(
      Milliseconds(request.getPatienceMs()), allows_minority,
      {.open_store = open_store,
       .on_decision = [=, this](const auto& decision) { hear_decision(decision, allows_minority); },
       .on_too_late = [this] { note_regrouped(); }});
}

void Endpoint::hear_decision(const Regrouping::Decision& decision, bool allows_minority) {
  if (decision.store_address.empty() || !(decision.is_majority() || allows_minority)) {
    regrouping_responder_.fail(
        {ErrorKind::aborted,
         fmt::format("group \"{}\" cannot shrink to {}: {} may be alive, and could go on too. Call "
                     "shrink again once they can answer, or allow a minority on all these ranks",
                     group_->name(), describe_ranks(decision.members),
                     describe_ranks(decision.absent))});
    return;
  }
  left_out_the_living_ = !decision.absent.empty();
  const Credentials credentials = directory_->credentials_of(decision.members[0]);
  regrouping_responder_.reply<schema::Regroup::Reply>([&](auto reply) {
    reply.setMembers(kj::arrayPtr(decision.members.data(), decision.members.size()));
    reply.setStoreAddress(decision.store_address);
    reply.setLabel(credentials.label);
    reply.setSecret(credentials.secret);
  });
}

std::vector<std::shared_ptr<Acceptor>> Endpoint::leave_word() {
  if (!must_leave_word()) return {};
  std::vector listeners{local_acceptor_, network_acceptor_};
  std::erase(listeners, nullptr);
  for (const auto& listener : listeners) listener->answer_all_with(gone_on_packet());
  return listeners;
}

void Endpoint::note_regrouped() {
  if (std::exchange(regrouped_, true)) return;
  control_.tell_neighbours([](schema::Notice::Builder notice) { notice.setRegrouped(); });
  if (regrouping_) regrouping_->stop();
  regrouping_responder_.fail(
      {ErrorKind::aborted,
       fmt::format(
           "the survivors of group \"{}\" have already gone on, and rank {} cannot shrink it",
           group_->name(), group_->rank())});
}

void Endpoint::finish_join() {
  if (!control_.missing().empty() || rdma_trial_) return;
  joining_.reply<schema::Join::Reply>([&](auto reply) {
    reply.setFrameBytes(budget_.shape(Lane::collective).frame_bytes);
    reply.setMessageFrameBytes(budget_.shape(Lane::point_to_point).frame_bytes);
    reply.setScratchBytes(budget_.scratch_bytes);
    if (!rdma_failure_.empty()) reply.setWhyNoRdma(rdma_failure_);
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
  // A neighbour that is still connecting must hear why we leave, or it would blame us.
  const std::vector<int> untold = directory_ ? control_.missing() : std::vector<int>();
  if (untold.empty() && !must_leave_word()) local_acceptor_.reset();
  if (!directory_) network_acceptor_.reset();  // Else a session may yet need mending.
  regrouping_.reset();
  ring_closer_.reset();
  rdma_trial_.reset();
  links_.reset();
  control_.leave();
  for (const int peer : untold) {
    try {
      if (!dialled_neighbours_.contains(peer)) dial_neighbour(peer, Purpose::PROBE);
    } catch (const Error&) {
      control_.give_up_on(peer);
    }
  }
  for (Link* link : open_links()) link->close();
  linger(context_.now(), on_gone);
}

void Endpoint::linger(TimePoint since, const std::function<void()>& on_gone) {
  const auto waited = std::chrono::floor<Milliseconds>(context_.now() - since);
  const bool all_told = !directory_ || control_.missing().empty();
  const bool heard = (all_told && control_.all_hung_up()) || waited >= farewell_time;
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
    const std::string& added = directory_->added_link();
    const std::string how =
        !added.empty() ? added
                       : fmt::format("{}{}{}", name_of(route.kind),
                                     route.reason.empty() ? "" : ", because ", route.reason);
    context_.services().log.info(
        fmt::format("group \"{}\": rank {} to rank {}, for {}: {}", group_->name(), group_->rank(),
                    peer, lane == Lane::collective ? "collectives" : "messages", how));
  }
  context_.publish(Payload::make<schema::LinkOpened>([&](auto event) {
    event.setGroup(handle_);
    event.setLane(static_cast<std::uint8_t>(lane));
    event.setPeer(peer);
  }));
}

}  // namespace plait
