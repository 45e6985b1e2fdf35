// What each of the seven components must do: at its messages, and in a whole runtime.

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "apps/kit/conformance/suites.hpp"
#include "apps/kit/eventually.hpp"
#include "bus/host.hpp"
#include "interfaces/collective/analysis/checker.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/graph/tiling_encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/graph_optimizer.capnp.h"

namespace plait::kit {
namespace {

using Options = const RuntimeOptions&;

template <class Request, class Fill>
Payload ask(const Runtime& runtime, std::string_view actor, Fill fill) {
  return plait::ask(runtime, actor, Payload::make<Request>(fill));
}

void runs_collectives(Options options) {
  for (const int ranks : {1, 2, 3}) check_collectives({.runtime = options, .ranks = ranks});
  check_collectives({.runtime = options, .communicator = {.topology = "2x2"}, .ranks = 4});
}

void runs_messages(Options options) {
  check_messages({.runtime = options, .shares_a_runtime = true});
  for (const char* transport : {"shm", "tcp"})
    check_messages({.runtime = options, .communicator = {.transport = transport}});
}

void runs_graphs(Options options) {
  check_graphs(options);
  check_graph_on_ranks(options);
}

void places_every_rank_once(Options options) {
  const auto match = [&] {
    const Runtime runtime(options);
    const Payload answer = ask<schema::Match>(runtime, actors::topology_matcher, [](auto request) {
      for (int rank = 0; auto place : request.initRanks(5)) {
        place.setHost(rank % 2 == 0 ? "even" : "odd");
        place.setMachine(place.getHost());
        place.initCpus(1).set(0, rank++);
      }
    });
    return decode(answer.as<schema::Match::Reply>().getTopology());
  };
  const Topology topology = match();
  require(topology.super_pods == match().super_pods, "every runtime to give the same answer");
  std::vector<int> ranks = topology.ranks();
  std::ranges::sort(ranks);
  require(ranks == std::vector{0, 1, 2, 3, 4}, "each of ranks 0 to 4 once");
}

void refuses_a_bad_shape(Options options) {
  require_error(ErrorKind::invalid_argument, "the shape 2x0", [&] {
    ask<schema::ReadLayout>(Runtime(options), actors::topology_matcher,
                            [](auto request) { request.setShape("2x0"); });
  });
}

void assumes_a_topology(Options options) {
  const std::vector<Topology::SuperPod> layout{{{0, 1}, {2}}};
  const Payload answer = ask<schema::AssumeTopology>(
      Runtime(options), actors::topology_matcher,
      [&](auto request) { encode(layout, request.initLayout().initSuperPods(1)); });
  const Topology topology = decode(answer.as<schema::AssumeTopology::Reply>().getTopology());
  require(topology.super_pods == layout && topology.costs[1].latency_us > 0,
          "the layout as it is, with a latency between its servers");
}

void divides_a_budget(Options options) {
  constexpr std::size_t bytes = std::size_t{16} << 20U;
  const Payload answer =
      ask<schema::DivideBudget>(Runtime(options), actors::transport_manager, [](auto request) {
        encode(Topology{.super_pods = {{{0, 1}}}}, request.initTopology());
        request.setBufferBytes(bytes);
      });
  const auto reply = answer.as<schema::DivideBudget::Reply>();
  require(reply.getFrameBytes() > 0 && reply.getFrameBytes() + reply.getScratchBytes() <= bytes,
          "frames and scratch within the budget");
}

void searches_splits(Options options) {
  const Runtime runtime(options);
  const auto fill = [](auto request) {
    auto problem = request.initProblem();
    for (auto gradient : problem.initGradients(2)) {
      gradient.setBytes(1000);
      gradient.setTimeNs(10'000);
    }
    problem.initLinear().setBandwidthGbs(1);
  };
  const Payload best = ask<schema::FindBestSplit>(runtime, actors::graph_optimizer, fill);
  const auto split = best.as<schema::FindBestSplit::Reply>().getSplit();
  require(split.size() == 2, "a gradient to travel alone where that costs nothing");
  const Payload proposed = ask<schema::ProposeSplits>(runtime, actors::graph_optimizer, fill);
  require(proposed.as<schema::ProposeSplits::Reply>().getSplits().size() > 0, "a split to try");
  const Payload scheduled =
      ask<schema::ScheduleSplit>(runtime, actors::graph_optimizer, [&](auto request) {
        fill(request);
        request.setSplit(split);
      });
  require(scheduled.as<schema::ScheduleSplit::Reply>().getBuckets().size() == 2,
          "a time for each bucket");
}

void prove_plans(const Runtime& runtime, const Topology& topology, Collective collective,
                 std::uint64_t bytes) {
  const int root = has_root(collective) ? topology.size() - 1 : 0;
  const auto plan_of = [&](int rank) {
    const Payload answer =
        ask<schema::PlanCollective>(runtime, actors::collective_planner, [&](auto request) {
          auto setting = request.initSetting();
          encode(topology, setting.initTopology());
          setting.setFrameBytes(32768);
          setting.setScratchBytes(std::size_t{4} << 20U);
          request.setRank(rank);
          auto call = request.initCall();
          call.setCollective(static_cast<std::uint8_t>(collective));
          call.setType(static_cast<std::uint8_t>(DataType::int32));
          call.setRoot(root);
          call.setBytes(bytes);
        });
    const auto reply = answer.as<schema::PlanCollective::Reply>();
    require(reply.getLeastBytes() <= bytes && bytes <= reply.getMostBytes(),
            "a range of sizes that has the one asked for");
    return decode(reply.getPlan());
  };
  check_plans(JobGraph(collective, topology.size(), plan_of), {.root = root});
}

void plans_pass_the_checker(Options options) {
  using enum Collective;
  const Runtime runtime(options);
  for (const Topology& topology : sample_topologies()) {
    for (const Collective collective :
         {all_reduce, reduce, broadcast, reduce_scatter, all_gather, gather, scatter, all_to_all}) {
      for (const std::uint64_t bytes : {64, 1 << 24})
        prove_plans(runtime, topology, collective, bytes);
    }
  }
}

void an_abort_reaches_every_rank(Options options) {
  Ranks{.runtime = options}.run([](const Runtime& /*runtime*/, Communicator& world) {
    if (world.rank() == 1) world.abort();
    require_error(ErrorKind::aborted, "a call on an aborted group", [&] { world.barrier(); });
  });
}

void a_rank_that_leaves_is_missed(Options options) {
  Ranks{.runtime = options, .ranks = 2}.run([](const Runtime& /*runtime*/, Communicator& world) {
    if (world.rank() == 0)
      require_error(ErrorKind::peer_lost, "a call whose peer has left", [&] { world.barrier(); });
  });
}

void a_mismatch_is_named(Options options) {
  Ranks{.runtime = options, .ranks = 2}.run([](const Runtime& /*runtime*/, Communicator& world) {
    std::vector<int> values(4 + world.rank());
    require_error(ErrorKind::mismatch, "different counts",
                  [&] { world.all_reduce(values, values); });
  });
}

void streams_keep_their_order(Options options) {
  Ranks{.runtime = options, .ranks = 2}.run([](const Runtime& runtime, Communicator& world) {
    Stream first(runtime);
    Stream second(runtime);
    std::vector<int> values(5000, 1);
    for (int round = 0; round < 10; ++round) {
      world.all_reduce(values, values, Op::sum, first);
      second.wait_for(first.record());
      world.all_reduce(values, values, Op::sum, second);
      first.wait_for(second.record());
    }
    // Nobody waits for it, so the device threads must serve it.
    const Event last = first.record();
    require(eventually([&] { return last.poll(); }), "the streams to get on by themselves");
    require(values == std::vector(5000, 1 << 20), "20 sums, each of the one before");
  });
}

void a_failure_fails_what_is_behind_it(Options options) {
  Ranks{.runtime = options, .ranks = 1}.run([](const Runtime& own, Communicator& world) {
    Stream stream(own);
    std::array<int, 1> value{};
    world.receive(value, 0, 0, nullptr, stream);
    const Event behind = stream.record();
    world.abort();
    require_error(ErrorKind::aborted, "work behind a failure", [&] { behind.wait(); });
    require_error(ErrorKind::aborted, "the stream", [&] { stream.synchronize(); });
    stream.synchronize();
  });
}

void calls_keep_their_order_across_streams(Options options) {
  Ranks{.runtime = options, .ranks = 1}.run([](const Runtime& runtime, Communicator& world) {
    std::atomic<bool> is_open = false;
    std::array<std::array<int, 1>, 4> values{{{7}}};
    Stream held(runtime);
    Stream free(runtime);
    held.run([&] { return is_open.load(); });
    world.all_reduce(values[0], values[1], Op::sum, held);
    const Event second = world.all_reduce(values[1], values[2], Op::sum, free);
    require(!second.poll(), "a call to wait for an earlier one on another stream");
    is_open = true;
    world.all_reduce(values[2], values[3]);
    require(values[3][0] == 7, "each call to see the result of the one before");
  });
}

void a_late_rank_is_named(Options options) {
  std::atomic<bool> is_over = false;
  Ranks{.runtime = options, .ranks = 2}.run([&](const Runtime& /*runtime*/, Communicator& world) {
    if (world.rank() == 1) {
      require(eventually([&] { return is_over.load(); }), "rank 0's call to time out");
      return;
    }
    std::string text;
    try {
      world.barrier(Milliseconds(20));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::timeout) text = error.what();
    }
    is_over = true;
    require(text.find("rank 1") != std::string::npos, "a timeout that names rank 1");
  });
}

void closing_aborts_pending_calls(Options options) {
  Ranks{.runtime = options, .ranks = 1}.run([](const Runtime& runtime, Communicator& world) {
    std::array<int, 2> values{};
    Stream stream(runtime);
    std::optional<Communicator> part = world.split(0);
    const Event started = part->start_receive(std::span(values).first(1), 0, 0);
    const Event queued = part->receive(std::span(values).last(1), 0, 1, nullptr, stream);
    part.reset();
    for (const Event& event : {started, queued})
      require_error(ErrorKind::aborted, "a call of a destroyed group", [&] { event.wait(); });
  });
}

void refuses_an_unknown_profile(Options options) {
  require_error(ErrorKind::invalid_argument, "an unknown profile", [&] {
    ask<schema::FindProfile>(Runtime(options), actors::tiling_service,
                             [](auto request) { request.setName("no such chip"); });
  });
}

void refuses_an_unknown_pass(Options options) {
  Graph graph;
  graph.output("y", graph.input("x", DataType::fp32, {4}).relu());
  require_error(ErrorKind::invalid_argument, "an unknown pass", [&] {
    optimize(Runtime(options), graph, {.passes = std::vector<std::string>{"no_such_pass"}});
  });
}

struct Duty {
  std::string_view actor;
  const char* name;
  void (*check)(Options);
};

constexpr auto duties = std::to_array<Duty>({
    {actors::topology_matcher, "PlacesEveryRankOnceAndAlwaysAlike", places_every_rank_once},
    {actors::topology_matcher, "RefusesABadShape", refuses_a_bad_shape},
    {actors::topology_matcher, "AssumesATopology", assumes_a_topology},
    {actors::topology_matcher, "RunsCollectives", runs_collectives},
    {actors::collective_planner, "ItsPlansPassTheChecker", plans_pass_the_checker},
    {actors::collective_planner, "RunsCollectives", runs_collectives},
    {actors::transport_manager, "DividesABudget", divides_a_budget},
    {actors::transport_manager, "RunsCollectives", runs_collectives},
    {actors::transport_manager, "RunsMessages", runs_messages},
    {actors::transport_manager, "AnAbortReachesEveryRank", an_abort_reaches_every_rank},
    {actors::transport_manager, "ARankThatLeavesIsMissed", a_rank_that_leaves_is_missed},
    {actors::stream_manager, "StreamsKeepTheirOrderWithNobodyWaiting", streams_keep_their_order},
    {actors::stream_manager, "AFailureFailsWhatIsBehindIt", a_failure_fails_what_is_behind_it},
    {actors::stream_manager, "CallsKeepTheirOrderAcrossStreams",
     calls_keep_their_order_across_streams},
    {actors::stream_manager, "ALateRankIsNamed", a_late_rank_is_named},
    {actors::stream_manager, "ClosingAbortsPendingCalls", closing_aborts_pending_calls},
    {actors::stream_manager, "AnAbortReachesEveryRank", an_abort_reaches_every_rank},
    {actors::stream_manager, "RunsCollectives", runs_collectives},
    {actors::stream_manager, "RunsMessages", runs_messages},
    {actors::stream_manager, "RunsGraphs", runs_graphs},
    {actors::dispatcher, "RunsCollectives", runs_collectives},
    {actors::dispatcher, "RunsMessages", runs_messages},
    {actors::dispatcher, "RunsGraphs", runs_graphs},
    {actors::dispatcher, "AMismatchIsNamed", a_mismatch_is_named},
    {actors::tiling_service, "RefusesAnUnknownProfile", refuses_an_unknown_profile},
    {actors::tiling_service, "RunsGraphs", runs_graphs},
    {actors::graph_optimizer, "RefusesAnUnknownPass", refuses_an_unknown_pass},
    {actors::graph_optimizer, "SearchesSplits", searches_splits},
    {actors::graph_optimizer, "RunsGraphs", runs_graphs},
});

}  // namespace

Checks actor_suite(const RuntimeOptions& options, const std::string& name) {
  Checks checks;
  for (const Duty& duty : duties) {
    if (duty.actor == name)
      checks.push_back({"", duty.name, [options, duty] { duty.check(options); }});
  }
  return checks;
}

}  // namespace plait::kit
