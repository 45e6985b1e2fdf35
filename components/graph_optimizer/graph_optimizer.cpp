#include "components/graph_optimizer/graph_optimizer.hpp"

#include <fmt/format.h>

#include <deque>

#include "bus/actor.hpp"
#include "bus/registry.hpp"
#include "components/graph_optimizer/fit.hpp"
#include "components/graph_optimizer/pass_list.hpp"
#include "components/graph_optimizer/split_search/split_requests.hpp"
#include "interfaces/graph/check.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/tiling_encoding.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/graph_optimizer.capnp.h"

namespace plait {
namespace {

constexpr Milliseconds answer_time{120'000};

FusionSettings decode(schema::Fusion::Reader from) {
  const auto copy = []<class T>(auto list, std::vector<T>& into) {
    for (const T value : list) into.push_back(value);
  };
  FusionSettings settings{.broadcast_bytes = from.getBroadcastBytes(),
                          .is_tuning = from.getTuning()};
  copy(from.getPercentages(), settings.percentages);
  copy(from.getIndices(), settings.indices);
  for (const auto tuned : from.getTuned()) copy(tuned.getSplit(), settings.tuned[tuned.getGroup()]);
  for (const auto group : from.getGroups())
    settings.groups[group.getName()] = {group.getSize(), group.getUsesNetwork()};
  return settings;
}

/// Those that a user can write; the rest are the passes' own.
std::vector<std::string> supported_operations(const Registry& registry) {
  std::vector<std::string> names;
  names.reserve(elementwise_traits.size() + ir::kind_names.size());
  for (const ElementwiseTraits& traits : elementwise_traits) names.emplace_back(traits.name);
  const auto kind = [](ir::Kind one) { return ir::kind_names.begin() + static_cast<int>(one); };
  names.insert(names.end(), kind(ir::Kind::reduce), kind(ir::Kind::copy_in));
  names.emplace_back(*kind(ir::Kind::atomic_rmw));
  for (const Label& label : registry.operators().labels()) names.push_back(label.name);
  for (const std::string_view collective : ir::CollectiveNode::kind_names) {
    if (collective != "trace") names.push_back(std::string("collective:").append(collective));
  }
  return names;
}

template <class Request>
void reply_with_names(const Responder& responder, const std::vector<std::string>& names) {
  responder.reply<typename Request::Reply>([&](auto reply) {
    auto list = reply.initNames(names.size());
    for (unsigned i = 0; i < names.size(); ++i) list.set(i, names[i]);
  });
}

void check_tuning(schema::Fusion::Reader fusion) {
  if (!fusion.getTuning()) return;
  if (fusion.getTuningFolder().size() == 0)
    ir::refuse("tuning mode needs a tuning_folder for what it measures");
  if (fusion.getProfiling())
    ir::refuse(
        "tuning mode would measure the cost of tracing too; unset PLAIT_TRACE, and give the "
        "runtime no trace");
}

/// A graph that was built with no runtime has Plait's own, which a plugin may have replaced.
void use_operators_of(const Registry& registry, ir::Graph& graph) {
  for (ir::Operation& operation : graph.operations) {
    if (!operation.call || !registry.operators().has(operation.call->callee->name)) continue;
    operation.call = std::make_shared<ir::Invocation>(
        registry.operators()[operation.call->callee->name], operation.call->attributes);
  }
}

void check_after(const Pass& pass, const ir::Graph& graph) {
  try {
    ir::check(graph);
  } catch (const Error& error) {
    throw Error(ErrorKind::internal,
                fmt::format("the pass {} has broken the graph: {}", pass.name, error.what()));
  }
}

/// The pass manager. Each pass is a turn of its own, after a message to the tiling service, so
/// other work of the runtime goes on in between.
class GraphOptimizer final : public Actor {
 public:
  explicit GraphOptimizer(Context& context) : context_(context) {
    answer_split_requests(context);
    context.answer<schema::Optimize>(
        [this](auto request, const Responder& responder) { begin(request, responder); });
    context.answer<schema::ListOperations>([this](auto /*request*/, const Responder& responder) {
      reply_with_names<schema::ListOperations>(responder,
                                               supported_operations(context_.services().registry));
    });
    context.answer<schema::ListPasses>([this](auto /*request*/, const Responder& responder) {
      reply_with_names<schema::ListPasses>(responder,
                                           default_pass_names(context_.services().registry));
    });
  }

 private:
  struct Compilation {
    std::shared_ptr<ir::Graph> graph;
    std::string strategy;
    bool deterministic;
    FusionSettings fusion;
    Responder responder;
    std::deque<const Pass*> passes = {};
    ChipProfile profile = {};
  };

  void begin(schema::Optimize::Reader request, const Responder& responder) {
    const auto work = std::make_shared<Compilation>(Compilation{
        context_.services().handles.take<ir::Graph>(request.getGraph()), request.getStrategy(),
        request.getDeterministic(), decode(request.getFusion()), responder});
    check_tuning(request.getFusion());
    const Registry& registry = context_.services().registry;
    std::vector<std::string> names;
    for (const auto name : request.getPasses()) names.emplace_back(name);
    if (!request.hasPasses()) names = default_pass_names(registry);
    for (const std::string& name : names) work->passes.push_back(registry.passes()[name].get());
    use_operators_of(registry, *work->graph);
    ir::check(*work->graph);
    const Payload question = Payload::make<schema::FindProfile>([&](auto find) {
      find.setName(request.getProfile());
      find.setHostCores(request.getThreads());
    });
    context_.ask(
        actors::tiling_service, question, answer_time, [this, work](const Payload& answer) {
          work->profile = plait::decode(answer.as<schema::FindProfile::Reply>().getProfile());
          go_on(work);
        });
  }

  void go_on(const std::shared_ptr<Compilation>& work) {
    if (work->passes.empty()) {
      check_fit(*work->graph, work->profile);
      work->responder.reply<schema::Optimize::Reply>(
          [&](auto reply) { reply.setGraph(context_.services().handles.put(work->graph)); });
      return;
    }
    const std::vector<TilingQuestion> questions = begin_pass(*work->passes.front(), *work->graph);
    const Payload request = Payload::make<schema::Tile>(
        [&](auto tile) { encode(work->profile, work->strategy, questions, tile); });
    context_.ask(
        actors::tiling_service, request, answer_time,
        [this, work, count = questions.size()](const Payload& answer) {
          std::vector<Tiling> tilings;
          for (const auto tiling : answer.as<schema::Tile::Reply>().getTilings())
            tilings.push_back(plait::decode(tiling));
          if (tilings.size() != count)
            throw Error(ErrorKind::internal, "the tiling service did not answer each question");
          *work->graph = finish_pass(*work->passes.front(), std::move(*work->graph),
                                     {work->profile, work->deterministic, tilings, work->fusion});
          // Plait's own passes and tiles are tested to keep a graph well formed.
          if (!context_.services().registry.origins().empty())
            check_after(*work->passes.front(), *work->graph);
          work->passes.pop_front();
          go_on(work);
        });
  }

  Context& context_;
};

}  // namespace

void add_graph_optimizer(Registry& registry) {
  registry.add(actors::graph_optimizer,
               [](Context& context) { return std::make_unique<GraphOptimizer>(context); });
  add_builtin_passes(registry);
  for (const auto& builtin : builtin_operators()) registry.add(*builtin);
}

}  // namespace plait
