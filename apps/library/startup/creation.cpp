// The ways to a communicator whose ranks meet at a store: the `from_` functions, and `shrink`.

#include <fmt/format.h>

#include <algorithm>

#include "apps/library/communicator_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/startup/joining.hpp"
#include "apps/library/startup/layout_source.hpp"
#include "apps/library/startup/meeting_choice.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/transport_manager.capnp.h"
#include "plait/communicator.hpp"
#include "plait/store.hpp"
#include "platform/net/own_address.hpp"
#include "platform/os/random.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

/// Checked, and with the layout that the topology setting stands for.
Settings resolve_settings(RuntimeCore& core, const CommunicatorOptions& options) {
  Settings settings(options, core.registry());
  try {
    if (!settings.topology.empty())
      settings.layout = read_shape_or_table(core, settings.topology).super_pods;
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", settings.topology_origin, error.what()));
  }
  check_algorithm(core, settings);
  return settings;
}

void check_seat(Seat seat) {
  if (seat.size >= 1 && seat.size <= most_ranks && seat.rank >= 0 && seat.rank < seat.size) return;
  throw Error(
      ErrorKind::invalid_argument,
      fmt::format("there is no rank {} of {}: a communicator has 1 to {} ranks, counted from 0",
                  seat.rank, seat.size, most_ranks));
}

void encode_point(const MeetingPoint& point, Seat seat, schema::MeetingPoint::Builder into) {
  into.setUnixAddress(point.unix_address);
  into.setHost(point.host);
  into.setPorts(kj::arrayPtr(point.ports.data(), point.ports.size()));
  into.setLabel(point.credentials.label);
  into.setSecret(point.credentials.secret);
  into.setNameless(point.nameless);
  into.setOpenedByRank0(point.opened_by_rank_0);
  if (!point.opened_by_rank_0 || seat.rank != 0) return;
  // That may ask the name service, for which an actor must not wait.
  const std::vector<std::string> addresses = point.addresses_to_open();
  auto list = into.initAddressesToOpen(addresses.size());
  for (unsigned i = 0; i < addresses.size(); ++i) list.set(i, addresses[i]);
}

/// `name_the_store` completes the request for the rendezvous.
Communicator meet_and_join(
    const Runtime& runtime, Settings settings, Seat seat, Milliseconds timeout,
    const std::function<void(schema::OpenRendezvous::Builder)>& name_the_store) {
  RuntimeCore& core = *Access::core(runtime);
  const TimePoint deadline = later(core.threads().now(), timeout);
  const Payload opened =
      core.ask<schema::OpenRendezvous>(actors::transport_manager, [&](auto request) {
        request.setRank(seat.rank);
        request.setSize(seat.size);
        request.setTimeoutMs(timeout.count());
        name_the_store(request);
      });
  const auto rendezvous =
      core.handles().take<Rendezvous>(opened.as<schema::OpenRendezvous::Reply>().getRendezvous());
  settings.root_host = rendezvous->enter([&] { core.check_interrupt(); });
  try {
    return Access::communicator(
        join(runtime, settings,
             {.seat = seat,
              .swap = [&](const std::string& card) { return rendezvous->swap(card); },
              .deadline = deadline,
              .on_swapped = [&] { rendezvous->finish(); }}));
  } catch (const Error& error) {
    rendezvous->report(error);
    throw;
  }
}

Communicator create_at(const Runtime& runtime, Settings settings, Seat seat,
                       const MeetingPoint& point, Milliseconds most_time = forever) {
  check_seat(seat);
  if (seat.size == 1 && point.opened_by_rank_0) {
    return Access::communicator(
        join(runtime, settings,
             {.seat = seat, .swap = [](const std::string& card) { return std::vector{card}; }}));
  }
  settings.secret = point.credentials.secret;
  return meet_and_join(runtime, settings, seat, std::min(settings.connect_timeout, most_time),
                       [&](auto request) {
                         request.setName("job");
                         encode_point(point, seat, request.initBuiltin());
                       });
}

}  // namespace

std::string Runtime::create_root_token(Reach reach) const {
  RuntimeCore& core = *Access::core(*this);
  const std::string secret = random_hex(16);
  const Payload answer = core.ask<schema::HostStore>(actors::transport_manager, [&](auto request) {
    request.setAddress(reach == Reach::host ? "unix:plait-" + random_hex(12)
                                            : tcp_address({guess_own_address("").host}));
    request.setSecret(secret);
  });
  return MeetingPoint::token_for(answer.as<schema::HostStore::Reply>().getAddress(), secret);
}

Communicator Communicator::from_environment(const Runtime& runtime,
                                            const CommunicatorOptions& options) {
  const Launch launch = read_launch();
  const std::optional<std::string> table = variable("RANK_TABLE_FILE");
  if ((launch.launcher.empty() || !launch.doubt.empty()) && table) {
    const std::optional<int> rank = whole_variable("RANK_ID", 0, most_ranks - 1);
    if (!rank)
      throw Error(ErrorKind::invalid_argument, "RANK_TABLE_FILE is set, but RANK_ID is not");
    return from_rank_table(runtime, *table, *rank, options);
  }
  if (!launch.doubt.empty()) throw Error(ErrorKind::invalid_argument, launch.doubt);
  return create_at(runtime, resolve_settings(*Access::core(runtime), options), launch.seat,
                   meeting_point_of(launch));
}

Communicator Communicator::from_token(const Runtime& runtime, const std::string& token, int rank,
                                      int size, const CommunicatorOptions& options) {
  return create_at(runtime, resolve_settings(*Access::core(runtime), options), {rank, size},
                   MeetingPoint::from_token(token));
}

Communicator Communicator::from_rank_table(const Runtime& runtime, const std::string& path,
                                           int rank, const CommunicatorOptions& options) {
  const GivenLayout table = read_rank_table(*Access::core(runtime), path);
  Settings settings = resolve_settings(*Access::core(runtime), options);
  settings.layout = table.super_pods;
  const Topology topology{.super_pods = table.super_pods};
  const Launch outer = read_launch();
  const Launch launch{
      .seat = {rank, topology.size()}, .job = outer.job, .job_is_unique = outer.job_is_unique};
  return create_at(
      runtime, settings, launch.seat,
      meeting_point_of_table(launch, settings.agreed_layout(), {table.root_host, table.root_port},
                             topology.server_count() == 1));
}

Communicator Communicator::from_store(const Runtime& runtime, Store& store, int rank, int size,
                                      const CommunicatorOptions& options) {
  check_seat({rank, size});
  RuntimeCore& core = *Access::core(runtime);
  const Settings settings = resolve_settings(core, options);
  const Payload located = locate(core);
  return meet_and_join(
      runtime, settings, {rank, size}, settings.connect_timeout, [&](auto request) {
        request.setName(options.name);
        auto given = request.initGiven();
        // The rendezvous ends with this call, so it only borrows the store.
        given.setStore(core.handles().put(std::shared_ptr<Store>(std::shared_ptr<void>(), &store)));
        given.setHost(located.as<schema::Locate::Reply>().getWhereabouts().getHost());
      });
}

Communicator Communicator::shrink(std::optional<std::chrono::milliseconds> patience,
                                  Minority minority) {
  const CommunicatorState& old = Access::state(*this);
  Settings settings = old.settings();
  if (patience && patience->count() <= 0)
    throw Error(ErrorKind::invalid_argument, "shrink's patience must be positive");
  old.order()->fail({ErrorKind::aborted,
                     fmt::format("rank {} is shrinking group \"{}\"", old.rank(), settings.name)});
  old.flush_reports();
  RuntimeCore& core = *Access::core(old.runtime());
  const auto name_group = [&](auto request) { request.setGroup(old.group_handle()); };
  const auto fill = [&](auto request) {
    name_group(request);
    request.setPatienceMs(patience.value_or(settings.connect_timeout).count());
    request.setAllowsMinority(minority == Minority::allowed);
  };
  const Payload answer = core.ask_patiently<schema::Regroup>(
      actors::transport_manager, fill, [&, aborts = old.aborts.load()] {
        if (old.aborts.load() != aborts)
          throw Error(ErrorKind::aborted, fmt::format("rank {} aborted its shrink", old.rank()));
      });
  const auto decision = answer.as<schema::Regroup::Reply>();
  std::vector<int> members;
  for (const int member : decision.getMembers()) members.push_back(member);
  MeetingPoint point = MeetingPoint::at(decision.getStoreAddress(), "", "the leader's address");
  point.credentials = {decision.getLabel(), decision.getSecret()};
  point.opened_by_rank_0 = false;
  settings.layout = restrict_layout(settings.layout, members);
  // All of them were there a moment ago.
  Communicator survivors = create_at(old.runtime(), settings, seat_among(members, old.rank()),
                                     point, Milliseconds(10'000));
  core.tell<schema::ReportRegrouped>(actors::transport_manager, name_group);
  return survivors;
}

}  // namespace plait
