#include "apps/cli/plan/asking.hpp"

#include <utility>

#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"

namespace plait {
namespace {

/// Fills in what `PlanCollective` and `ExplainCollective` share. `budget` answers `DivideBudget`.
void encode_call(const PlannedCall& call, const Payload& budget, auto request) {
  auto setting = request.initSetting();
  encode(call.topology, setting.initTopology());
  setting.setAlgorithm(call.algorithm);
  setting.setFrameBytes(budget.as<schema::DivideBudget::Reply>().getFrameBytes());
  setting.setScratchBytes(budget.as<schema::DivideBudget::Reply>().getScratchBytes());
  setting.setStrict(call.strict);
  auto kind = request.initCall();
  kind.setCollective(static_cast<std::uint8_t>(call.collective));
  kind.setType(static_cast<std::uint8_t>(call.type));
  kind.setOp(static_cast<std::uint8_t>(call.op));
  kind.setRoot(call.root);
  kind.setInPlace(call.in_place);
  kind.setBytes(call.bytes);
}

/// Any planner's plans, asked for as the dispatcher does it.
class AskedPlans final : public JobPlans {
 public:
  AskedPlans(CommandActors& host, PlannedCall call, Payload budget)
      : host_(host), call_(std::move(call)), budget_(std::move(budget)) {}

  Plan plan(int rank) override {
    const Payload answer = ask(call_, rank);
    Plan plan = decode(answer.as<schema::PlanCollective::Reply>().getPlan());
    const int ranks = call_.topology.size();
    check_form(plan, rank, ranks, has_rank_blocks(call_.collective) ? ranks : 1);
    return plan;
  }
  Script script(int rank) override { return script_of_plan(plan(rank), call_.topology, rank); }

  double predicted_us(std::uint64_t bytes) override {
    PlannedCall sized = call_;
    sized.bytes = bytes;
    return ask(sized, 0).as<schema::PlanCollective::Reply>().getPredictedUs();
  }
  std::vector<Rival> rivals() override { return {{plan(0).algorithm, predicted_us(call_.bytes)}}; }

  Claim claim() override {
    const bool is_integer_average = call_.op == Op::avg && !is_float(call_.type);
    return {.root = call_.root,
            .rank_order = reduces(call_.collective) && (call_.strict || is_integer_average),
            .lossy = plan(0).codec != 0};
  }
  bool needs_proof() override { return false; }

 private:
  Payload ask(const PlannedCall& call, int rank) {
    return host_.ask<schema::PlanCollective>(actors::collective_planner, [&](auto request) {
      encode_call(call, budget_, request);
      request.setRank(rank);
    });
  }

  CommandActors& host_;
  PlannedCall call_;
  Payload budget_;
};

}  // namespace

Topology ask_for_topology(CommandActors& host, const std::vector<Topology::SuperPod>& layout,
                          int sockets) {
  const Payload answer =
      host.ask<schema::AssumeTopology>(actors::topology_matcher, [&](auto request) {
        encode(layout, request.initLayout().initSuperPods(layout.size()));
        request.setSockets(sockets);
      });
  return decode(answer.as<schema::AssumeTopology::Reply>().getTopology());
}

std::shared_ptr<JobPlans> ask_for_plans(CommandActors& host, const PlannedCall& call) {
  const Payload budget =
      host.ask<schema::DivideBudget>(actors::transport_manager, [&](auto request) {
        encode(call.topology, request.initTopology());
        request.setBufferBytes(static_cast<std::size_t>(call.buffer_mib) << 20U);
      });
  // A replacement that forwards what it does not know would explain plans that are not its own.
  if (!host.parts().actors().label(actors::collective_planner).origin.empty()) {
    host.ask<schema::CheckSetting>(actors::collective_planner, [&](auto request) {
      request.setAlgorithm(call.algorithm);
      request.setStrict(call.strict);
    });
    return std::make_shared<AskedPlans>(host, call, budget);
  }
  const Payload answer = host.ask<schema::ExplainCollective>(
      actors::collective_planner, [&](auto request) { encode_call(call, budget, request); });
  return host.handles().take<JobPlans>(answer.as<schema::ExplainCollective::Reply>().getPlans());
}

}  // namespace plait
