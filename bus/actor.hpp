#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "bus/devices.hpp"
#include "bus/handles.hpp"
#include "bus/payload.hpp"
#include "bus/responder.hpp"
#include "interfaces/host/heap.hpp"
#include "interfaces/host/log.hpp"
#include "interfaces/host/network.hpp"
#include "interfaces/host/scheduler.hpp"

namespace plait {

class Registry;
class Tracer;

/// What a runtime gives all its actors.
struct Services {
  /// The `cpu` device.
  Device& device;
  Devices& devices;
  Scheduler& scheduler;
  /// For Plait's own components. Null unless the job is traced.
  Tracer* tracer;
  Heap& heap;
  Network& network;
  Handles& handles;
  const Log& log;
  const Registry& registry;
};

/// An actor's own state. Its constructor tells its `Context` which messages it takes.
class Actor {
 public:
  virtual ~Actor() = default;
};

/// An actor's way to the world. The actor's handlers run one at a time, must not block, and are the
/// only place to call these methods from, apart from its constructor and `errand`.
///
/// A handler that throws fails the request it serves, and nothing else. The handler of a reply
/// serves the request that was being served when the question was asked.
class Context {
 public:
  using RequestHandler = std::function<void(const Payload&, const Responder&)>;
  using EventHandler = std::function<void(const Payload&)>;
  using Timer = std::uint64_t;

  /// `handler(Request::Reader, const Responder&)`
  template <class Request, class Handler>
  void answer(Handler handler) {
    add_request_handler(capnp::typeId<Request>(),
                        [handler](const Payload& payload, const Responder& responder) {
                          handler(payload.as<Request>(), responder);
                        });
  }

  /// For the requests that have no handler of their own.
  void answer_the_rest(RequestHandler handler) { add_request_handler(0, std::move(handler)); }

  /// Has another actor answer the request.
  void forward(std::string_view actor, Payload request, const Responder& responder) {
    ask(actor, std::move(request), Milliseconds::max(),
        [responder](const Payload& reply) { responder.reply(reply); });
  }

  /// `handler(Event::Reader)`; only from the constructor.
  template <class Event, class Handler>
  void subscribe(Handler handler) {
    add_event_handler(capnp::typeId<Event>(),
                      [handler](const Payload& payload) { handler(payload.as<Event>()); });
  }

  /// `on_reply` runs exactly once, with the answer or a failure, unless the bus stops first.
  virtual void ask(std::string_view actor, Payload request, Milliseconds timeout,
                   ReplyHandler on_reply) = 0;
  virtual void publish(const Payload& event) = 0;

  /// A timer is never 0.
  virtual Timer after(Milliseconds delay, std::function<void()> action) = 0;
  virtual void cancel(Timer timer) = 0;

  /// From any thread: a function for any thread, which has `action` run as one of this actor's
  /// handlers. It does nothing once the actor is gone.
  virtual std::function<void()> errand(std::function<void()> action) = 0;

  [[nodiscard]] virtual const Services& services() const = 0;
  [[nodiscard]] TimePoint now() const { return services().scheduler.now(); }

 protected:
  ~Context() = default;

  virtual void add_request_handler(std::uint64_t type, RequestHandler handler) = 0;
  virtual void add_event_handler(std::uint64_t type, EventHandler handler) = 0;
};

}  // namespace plait
