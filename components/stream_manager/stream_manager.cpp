#include "components/stream_manager/stream_manager.hpp"

#include "bus/actor.hpp"
#include "bus/registry.hpp"
#include "components/stream_manager/stream_queue.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/stream_manager.capnp.h"

namespace plait {
namespace {

std::unique_ptr<Actor> make_stream_manager(Context& context) {
  const Services& services = context.services();
  context.answer<schema::CreateStream>([&services](auto /*request*/, const Responder& responder) {
    const Handle queue =
        services.handles.put<WorkQueue>(std::make_shared<StreamQueue>(services.scheduler));
    responder.reply<schema::CreateStream::Reply>([&](auto reply) { reply.setQueue(queue); });
  });
  return std::make_unique<Actor>();
}

}  // namespace

void add_stream_manager(Registry& registry) {
  registry.add(actors::stream_manager, make_stream_manager);
}

}  // namespace plait
