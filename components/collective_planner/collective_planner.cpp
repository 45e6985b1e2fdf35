#include "components/collective_planner/collective_planner.hpp"

#include "bus/actor.hpp"
#include "components/collective_planner/planning.hpp"
#include "interfaces/encoding.hpp"

namespace plait {
namespace {

Problem problem_of(schema::Setting::Reader setting, schema::CallKind::Reader call) {
  return {.topology = decode(setting.getTopology()),
          .algorithm_setting = setting.getAlgorithm(),
          .frame_bytes = setting.getFrameBytes(),
          .scratch_bytes = setting.getScratchBytes(),
          .collective = static_cast<Collective>(call.getCollective()),
          .type = static_cast<DataType>(call.getType()),
          .op = static_cast<Op>(call.getOp()),
          .strict = setting.getStrict()};
}

class CollectivePlanner final : public Actor {
 public:
  explicit CollectivePlanner(Context& context) {
    context.answer<schema::CheckSetting>([this](auto request, const Responder& responder) {
      const AlgorithmSetting parsed(request.getAlgorithm().cStr(), algorithms_);
      if (request.getStrict()) parsed.require_rank_order(algorithms_);
      responder.done();
    });
    context.answer<schema::PlanCollective>(
        [this](auto request, const Responder& responder) { plan(request, responder); });
  }

 private:
  void plan(schema::PlanCollective::Reader request, const Responder& responder) const {
    const auto call = request.getCall();
    const Planning planning(problem_of(request.getSetting(), call), algorithms_);
    const Planning::Choice choice = planning.choose(call.getBytes());
    const Plan plan =
        planning.plan(*choice.candidate, request.getRank(), call.getRoot(), call.getInPlace());
    responder.reply<schema::PlanCollective::Reply>([&](auto reply) {
      encode(plan, reply.initPlan());
      reply.setPredictedUs(choice.candidate->time.us_for(static_cast<double>(call.getBytes())));
      reply.setLeastBytes(choice.least_bytes);
      reply.setMostBytes(choice.most_bytes);
    });
  }

  Algorithms algorithms_ = builtin_algorithms();
};

}  // namespace

std::unique_ptr<Actor> make_collective_planner(Context& context) {
  return std::make_unique<CollectivePlanner>(context);
}

}  // namespace plait
