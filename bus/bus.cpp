#include "bus/bus.hpp"

#include <fmt/format.h>

#include "bus/cell.hpp"
#include "platform/waiting.hpp"

namespace plait {

Bus::Bus(const Registry& registry, const Services& services) : services_(services) {
  for (const auto& [name, factory] : registry.factories()) {
    cells_.emplace(name, std::make_shared<Cell>(*this, name));
  }
  // Constructors may send, but nothing is delivered until all actors stand.
  for (const auto& [name, factory] : registry.factories()) cells_.at(name)->start(factory);
  for (const auto& [name, cell] : cells_) cell->open();
}

void Bus::ask(std::string_view actor, Payload request, ReplyHandler on_reply) {
  const Responder responder = on_reply ? Responder(std::move(on_reply)) : Responder();
  const auto cell = cells_.find(actor);
  if (cell == cells_.end()) {
    responder.fail({ErrorKind::internal, fmt::format("there is no actor \"{}\"", actor)});
    return;
  }
  message_count_.fetch_add(1, std::memory_order_relaxed);
  cell->second->post(
      {.kind = Message::Kind::request, .payload = std::move(request), .responder = responder});
}

Payload Bus::ask_and_wait(std::string_view actor, Payload request, Milliseconds timeout,
                          const std::function<void()>& check) {
  struct Answer {
    Payload payload;
    std::atomic<bool> given = false;
  };
  const auto answer = std::make_shared<Answer>();
  Scheduler& scheduler = services_.device.scheduler();
  const std::string_view name = request.type_name();
  ask(actor, std::move(request), [answer, &scheduler](const Payload& reply) {
    answer->payload = reply;
    answer->given = true;
    scheduler.ring();
  });
  if (!wait_until(
          scheduler, later(scheduler.now(), timeout), [&] { return answer->given.load(); },
          check)) {
    throw Error(ErrorKind::timeout, fmt::format("the actor {} did not answer {} within {} ms",
                                                actor, name, timeout.count()));
  }
  answer->payload.check();
  return answer->payload;
}

void Bus::publish(const Payload& event) {
  message_count_.fetch_add(1, std::memory_order_relaxed);
  for (const auto& [name, cell] : cells_) {
    if (cell->may_want(event.type_id()))
      cell->post({.kind = Message::Kind::event, .payload = event});
  }
}

void Bus::stop() {
  for (const auto& [name, cell] : cells_) cell->stop();
}

}  // namespace plait
