#include "bus/bus.hpp"

#include <fmt/format.h>

#include "bus/cell.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {

namespace {

void show(const std::vector<Tap>& taps, const SentMessage& sent) {
  for (const Tap& tap : taps) tap(sent);
}

}  // namespace

Bus::Bus(const Services& services, std::vector<Tap> taps)
    : services_(services), taps_(std::make_shared<std::vector<Tap>>(std::move(taps))) {
  const auto& actors = services.registry.actors();
  for (const Label& label : actors.labels())
    cells_.emplace(label.name, std::make_shared<Cell>(*this, label.name));
  // Constructors may send, but nothing is delivered until all actors stand.
  try {
    for (const auto& [name, cell] : cells_) cell->start(actors[name]);
  } catch (...) {
    stop();
    throw;
  }
  for (const auto& [name, cell] : cells_) cell->open();
}

void Bus::ask(std::string_view actor, Payload request, ReplyHandler on_reply,
              std::string_view from) {
  const auto cell = cells_.find(actor);
  if (cell == cells_.end()) {
    Responder(std::move(on_reply))
        .fail({ErrorKind::internal, fmt::format("there is no actor \"{}\"", actor)});
    return;
  }
  const std::uint64_t number = message_count_.fetch_add(1, std::memory_order_relaxed) + 1;
  show(*taps_, {SentMessage::Kind::request, number, from, actor, request});
  if (on_reply && !taps_->empty()) {
    on_reply = [taps = std::weak_ptr(taps_), number, asked = cell->first, asker = std::string(from),
                deliver = std::move(on_reply)](const Payload& reply) {
      if (const auto alive = taps.lock())
        show(*alive, {SentMessage::Kind::reply, number, asked, asker, reply});
      deliver(reply);
    };
  }
  cell->second->post({.kind = Message::Kind::request,
                      .payload = std::move(request),
                      .responder = on_reply ? Responder(std::move(on_reply)) : Responder()});
}

Payload Bus::ask_and_wait(std::string_view actor, Payload request, Milliseconds timeout,
                          const std::function<void()>& check) {
  struct Answer {
    Payload payload;
    std::atomic<bool> given = false;
  };
  const auto answer = std::make_shared<Answer>();
  Scheduler& scheduler = services_.scheduler;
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

void Bus::publish(const Payload& event, std::string_view from) {
  const std::uint64_t number = message_count_.fetch_add(1, std::memory_order_relaxed) + 1;
  show(*taps_, {SentMessage::Kind::event, number, from, {}, event});
  for (const auto& [name, cell] : cells_) {
    if (cell->may_want(event.type_id()))
      cell->post({.kind = Message::Kind::event, .payload = event});
  }
}

void Bus::stop() {
  for (const auto& [name, cell] : cells_) cell->stop();
}

}  // namespace plait
