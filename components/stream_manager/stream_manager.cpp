#include "components/stream_manager/stream_manager.hpp"

#include "bus/actor.hpp"
#include "bus/registry.hpp"
#include "components/stream_manager/group_calls.hpp"
#include "components/stream_manager/operation_stream.hpp"
#include "components/stream_manager/stream_trace.hpp"
#include "interfaces/host/actor_names.hpp"
#include "interfaces/schemas/stream_manager.capnp.h"

namespace plait {
namespace {

class StreamManager final : public Actor {
 public:
  explicit StreamManager(Context& context) : context_(context), services_(context.services()) {
    context.answer<schema::CreateStream>([this](auto /*request*/, const Responder& responder) {
      const Handle stream = services_.handles.put<WorkStream>(
          std::make_shared<streams::OperationStream>(services_.scheduler, services_.tracer));
      responder.reply<schema::CreateStream::Reply>([&](auto reply) { reply.setQueue(stream); });
    });
    context.answer<schema::CreateCallOrder>([this](auto request, const Responder& responder) {
      const Handle order = services_.handles.put(make_order(request.getGroup()));
      responder.reply<schema::CreateCallOrder::Reply>([&](auto reply) { reply.setOrder(order); });
    });
    // Reports come through the same mailbox, so the earlier ones have been sent.
    context.answer<schema::FlushReports>(
        [](auto /*request*/, const Responder& responder) { responder.done(); });
  }

 private:
  std::shared_ptr<CallOrder> make_order(Handle handle) {
    const auto group = services_.handles.get<Group>(handle);
    // A report is refused only if the group has no endpoint, and then there is nobody to tell.
    const auto report = [&context = context_](const Payload& request) {
      context.errand([&context, request] {
        context.ask(actors::transport_manager, request, forever, [](const Payload& /*answer*/) {});
      })();
    };
    const auto state =
        std::make_shared<streams::GroupState>(nullptr, services_.scheduler, group, handle, report);
    if (Tracer* tracer = services_.tracer)
      state->on_failure = streams::trace_failure(*tracer, group);
    return std::make_shared<streams::GroupCalls>(state);
  }

  Context& context_;
  const Services& services_;
};

}  // namespace

void add_stream_manager(Registry& registry) {
  registry.add(actors::stream_manager,
               [](Context& context) { return std::make_unique<StreamManager>(context); });
}

}  // namespace plait
