// A planner that answers only what the dispatcher asks. A sum passes from rank to rank, and the
// last sends it to all. With ALGO=forgetful, that rank leaves out its own share.

#include "plait/actor.hpp"

namespace {

using plait::Operand;

plait::Plan chain_plan(std::uint32_t rank, std::uint32_t ranks, bool is_forgetful) {
  const Operand input{Operand::Kind::input};
  const Operand output{Operand::Kind::output};
  const auto link = [](std::uint32_t peer) { return Operand{Operand::Kind::link, peer}; };
  plait::Task sum{.sources = {}, .destinations = {}, .extent = input, .step = 10 * rank};
  const bool is_last = rank + 1 == ranks;
  if (rank > 0) sum.sources.push_back(link(rank - 1));
  if (!is_last || !is_forgetful) sum.sources.push_back(input);
  if (!is_last) {
    sum.destinations = {link(rank + 1)};
    const plait::Task result{.sources = {link(ranks - 1)},
                             .destinations = {output},
                             .extent = output,
                             .after = {0},
                             .step = 10 * ranks};
    return {.algorithm = "chain", .tasks = {sum, result}};
  }
  sum.completes = sum.sources.size() > 1;
  sum.destinations = {output};
  for (std::uint32_t peer = 0; peer < rank; ++peer) sum.destinations.push_back(link(peer));
  return {.algorithm = "chain", .tasks = {sum}};
}

std::unique_ptr<plait::Actor> make_chain_planner(plait::Context& context) {
  namespace schema = plait::schema;
  context.answer<schema::CheckSetting>(
      [](auto /*request*/, const plait::Responder& responder) { responder.done(); });
  context.answer<schema::PlanCollective>([](auto request, const plait::Responder& responder) {
    const auto setting = request.getSetting();
    plait::Plan plan = chain_plan(request.getRank(), plait::decode(setting.getTopology()).size(),
                                  setting.getAlgorithm() == "forgetful");
    plan.segment_bytes = setting.getFrameBytes();
    plan.in_place = request.getCall().getInPlace();
    responder.reply<schema::PlanCollective::Reply>([&](auto reply) {
      plait::encode(plan, reply.initPlan());
      reply.setPredictedUs(7 + (static_cast<double>(request.getCall().getBytes()) / 1000));
      reply.setMostBytes(UINT64_MAX);
    });
  });
  return std::make_unique<plait::Actor>();
}

}  // namespace

PLAIT_PLUGIN(registry) { registry.replace(plait::actors::collective_planner, make_chain_planner); }
