#include "components/topology_matcher/topology_matcher.hpp"

#include "bus/actor.hpp"
#include "bus/registry.hpp"
#include "components/topology_matcher/layout.hpp"
#include "components/topology_matcher/matching.hpp"
#include "components/topology_matcher/sockets.hpp"
#include "components/topology_matcher/whereabouts.hpp"
#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/actor_names.hpp"

namespace plait {
namespace {

RankLayout layout_of(schema::ReadLayout::Reader request) {
  if (request.isShape()) return parse_shape({request.getShape().cStr(), request.getShape().size()});
  const auto table = request.getRankTable().asChars();
  return parse_rank_table({table.begin(), table.size()});
}

class TopologyMatcher final : public Actor {
 public:
  explicit TopologyMatcher(Context& context) {
    context.answer<schema::Locate>([this](auto request, const Responder& responder) {
      responder.reply<schema::Locate::Reply>([&](auto reply) {
        locator_.locate(request.getSocketDirectory(), reply.initWhereabouts());
      });
    });
    context.answer<schema::ReadLayout>([](auto request, const Responder& responder) {
      const RankLayout layout = layout_of(request);
      responder.reply<schema::ReadLayout::Reply>([&](auto reply) {
        auto into = reply.initLayout();
        encode(layout.super_pods, into.initSuperPods(layout.super_pods.size()));
        into.setRootHost(layout.root_host);
        into.setRootPort(layout.root_port);
      });
    });
    context.answer<schema::AssumeTopology>([](auto request, const Responder& responder) {
      Topology topology{.super_pods = decode(request.getLayout().getSuperPods())};
      for (std::size_t level = 0; level < level_count; ++level)
        topology.costs[level] = default_cost(topology.links[level]);
      assume_sockets(topology, request.getSockets());
      responder.reply<schema::AssumeTopology::Reply>(
          [&](auto reply) { encode(topology, reply.initTopology()); });
    });
    context.answer<schema::Match>([](auto request, const Responder& responder) {
      const Topology topology = match(request);
      responder.reply<schema::Match::Reply>(
          [&](auto reply) { encode(topology, reply.initTopology()); });
    });
  }

 private:
  Locator locator_;
};

}  // namespace

void add_topology_matcher(Registry& registry) {
  registry.add(actors::topology_matcher,
               [](Context& context) { return std::make_unique<TopologyMatcher>(context); });
}

}  // namespace plait
