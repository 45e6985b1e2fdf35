#include "components/collective_planner/collective_planner.hpp"

#include <fmt/format.h>

#include <set>

#include "bus/actor.hpp"
#include "bus/registry.hpp"
#include "components/collective_planner/explanation.hpp"
#include "components/collective_planner/guest.hpp"
#include "components/collective_planner/planning.hpp"
#include "interfaces/collective/codec.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"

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

/// Gives the plan the codec of the recipe's algorithms, if they have one for the type.
void add_codec(Plan& plan, const Recipe& recipe, const Script& script, DataType type,
               Handles& handles) {
  std::shared_ptr<const Codec> codec;
  std::set<int> peers;
  for (std::size_t level = 0; level < level_count; ++level) {
    const auto own =
        recipe.algorithms[level] != nullptr ? recipe.algorithms[level]->codec() : nullptr;
    if (!own || !own->takes(type)) continue;
    if (codec && codec != own) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("the algorithms \"{}\" have two codecs; use one", plan.algorithm));
    }
    codec = own;
    for (const Action& action : script) {
      if (action.level == level && action.verb != Verb::copy_in) peers.insert(action.peer);
    }
  }
  if (!codec) return;
  plan.codec = handles.put(codec);
  plan.coded_peers.assign(peers.begin(), peers.end());
}

class CollectivePlanner final : public Actor {
 public:
  explicit CollectivePlanner(Context& context)
      : services_(context.services()), algorithms_(algorithms_in(services_.registry)) {
    context.answer<schema::CheckSetting>([this](auto request, const Responder& responder) {
      const AlgorithmSetting parsed(request.getAlgorithm().cStr(), algorithms_);
      if (request.getStrict()) parsed.require_rank_order(algorithms_);
      responder.done();
    });
    context.answer<schema::PlanCollective>(
        [this](auto request, const Responder& responder) { plan(request, responder); });
    context.answer<schema::ExplainCollective>([this](auto request, const Responder& responder) {
      const auto call = request.getCall();
      const auto plans = explain(problem_of(request.getSetting(), call), algorithms_,
                                 call.getBytes(), call.getRoot(), call.getInPlace());
      responder.reply<schema::ExplainCollective::Reply>(
          [&](auto reply) { reply.setPlans(services_.handles.put(plans)); });
    });
  }

 private:
  void plan(schema::PlanCollective::Reader request, const Responder& responder) const {
    const auto call = request.getCall();
    const Problem problem = problem_of(request.getSetting(), call);
    const Planning planning(problem, algorithms_);
    const Planning::Choice choice = planning.choose(call.getBytes());
    const Candidate& chosen = *choice.candidate;
    const int root = call.getRoot();
    const Script script = planning.script(chosen, request.getRank(), root);
    // Every rank checks all ranks' plans, and so they all come to the same verdict.
    if (chosen.recipe.uses(as_guest))
      planning.check(chosen, planning.job(chosen, root, call.getInPlace()), root);
    Plan plan = planning.plan(chosen, script, request.getRank(), root, call.getInPlace());
    add_codec(plan, chosen.recipe, script, problem.type, services_.handles);
    responder.reply<schema::PlanCollective::Reply>([&](auto reply) {
      encode(plan, reply.initPlan());
      reply.setPredictedUs(chosen.time.us_for(static_cast<double>(call.getBytes())));
      reply.setLeastBytes(choice.least_bytes);
      reply.setMostBytes(choice.most_bytes);
    });
  }

  const Services& services_;
  Algorithms algorithms_;
};

}  // namespace

void add_collective_planner(Registry& registry) {
  registry.add(actors::collective_planner,
               [](Context& context) { return std::make_unique<CollectivePlanner>(context); });
  for (const auto& algorithm : builtin_algorithms()) registry.add(algorithm);
}

}  // namespace plait
