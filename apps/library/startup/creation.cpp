// The ways to a communicator whose ranks meet at a store: the `from_` functions, and `shrink`.

#include <fmt/format.h>

#include <algorithm>

#include "apps/library/communicator_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/startup/joining.hpp"
#include "apps/library/startup/launcher.hpp"
#include "apps/library/startup/layout_source.hpp"
#include "apps/library/startup/store_client.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/collective_planner.capnp.h"
#include "interfaces/schemas/transport_manager.capnp.h"
#include "plait/communicator.hpp"
#include "platform/os/variables.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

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

/// Takes off each card's first byte, which says how far its rank is in its start-up.
std::vector<std::string> at_step(char step, std::vector<std::string> cards) {
  for (std::size_t rank = 0; rank < cards.size(); ++rank) {
    if (!cards[rank].starts_with(step)) {
      throw Error(ErrorKind::peer_lost,
                  fmt::format("rank {} is at another step of start-up: a rank was restarted "
                              "meanwhile, or has another version of Plait",
                              rank));
    }
    cards[rank].erase(0, 1);
  }
  return cards;
}

Introduction introduction_through(Store& store, const std::string& name, Seat seat,
                                  const Clock& clock, TimePoint deadline, Vigil* vigil = nullptr) {
  return {.seat = seat,
          .swap =
              [=, &store, &clock, step = '0'](const std::string& card) mutable {
                ++step;
                return at_step(step,
                               swap_cards(store, name, seat, step + card, clock, deadline, vigil));
              },
          .deadline = deadline};
}

Communicator create_at(const Runtime& runtime, Settings settings, Seat seat,
                       const MeetingPoint& point, Milliseconds most_time = forever) {
  check_seat(seat);
  if (seat.size == 1 && point.opened_by_rank_0) {
    return Access::communicator(
        join(runtime, settings,
             {.seat = seat, .swap = [](const std::string& card) { return std::vector{card}; }}));
  }
  RuntimeCore& core = *Access::core(runtime);
  const TimePoint deadline =
      later(core.threads().now(), std::min(settings.connect_timeout, most_time));
  settings.secret = point.credentials.secret;
  StoreClient store(core, point, seat, deadline);
  Introduction introduction = introduction_through(store, "job", seat, core.threads(), deadline);
  settings.root_host = store.reached_host();
  introduction.on_swapped = [&] { store.say_goodbye(); };
  try {
    return Access::communicator(join(runtime, settings, introduction));
  } catch (const Error& error) {
    store.report(error);
    throw;
  }
}

}  // namespace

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
                   MeetingPoint::of(launch));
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
      MeetingPoint::of_table(launch, settings.agreed_layout(), {table.root_host, table.root_port},
                             topology.server_count() == 1));
}

Communicator Communicator::from_store(const Runtime& runtime, Store& store, int rank, int size,
                                      const CommunicatorOptions& options) {
  check_seat({rank, size});
  RuntimeCore& core = *Access::core(runtime);
  const Settings settings = resolve_settings(core, options);
  const TimePoint deadline = later(core.threads().now(), settings.connect_timeout);
  Vigil vigil(core.network(), locate(core).as<schema::Locate::Reply>().getWhereabouts().getHost(),
              core.started);
  return Access::communicator(join(
      runtime, settings,
      introduction_through(store, options.name, {rank, size}, core.threads(), deadline, &vigil)));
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
