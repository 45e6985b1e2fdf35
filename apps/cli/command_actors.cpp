#include "apps/cli/command_actors.hpp"

#include "apps/library/parts.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/graph_optimizer.capnp.h"
#include "platform/net/sockets.hpp"

namespace plait {

CommandActors::CommandActors()
    : network_(system_network(threads_.reactor(), "")), node_(parts_for({}), threads_, *network_) {}

CommandActors::~CommandActors() {
  threads_.stop();
  node_.bus.stop();
  node_.handles.clear();
}

std::vector<std::string> ask_for_passes() {
  CommandActors host;
  const Payload answer =
      host.ask<schema::ListPasses>(actors::graph_optimizer, [](auto /*request*/) {});
  std::vector<std::string> names;
  for (const auto name : answer.as<schema::ListPasses::Reply>().getNames())
    names.emplace_back(name);
  return names;
}

}  // namespace plait
