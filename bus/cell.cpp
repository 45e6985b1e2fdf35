#include "bus/cell.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "bus/bus.hpp"
#include "interfaces/host/current_error.hpp"

namespace plait {

Cell::Cell(Bus& bus, std::string name)
    : Job(bus.services().scheduler), bus_(bus), name_(std::move(name)) {}

const Services& Cell::services() const { return bus_.services(); }

std::weak_ptr<Cell> Cell::weak_self() { return std::static_pointer_cast<Cell>(shared_from_this()); }

void Cell::add_request_handler(std::uint64_t type, RequestHandler handler) {
  request_handlers_[type] = std::move(handler);
}

void Cell::add_event_handler(std::uint64_t type, EventHandler handler) {
  event_handlers_[type] = std::move(handler);
}

void Cell::open() {
  open_ = true;
  wake();
}

void Cell::stop() {
  stopped_ = true;
  actor_.reset();
  questions_.clear();
  timers_.clear();
  while (const auto message = mailbox_.take()) post(*message);
}

void Cell::post(Message message) {
  if (stopped_) {
    message.responder.fail({ErrorKind::aborted, fmt::format("the actor {} has stopped", name_)});
    return;
  }
  mailbox_.post(std::move(message));
  if (open_) wake();
}

void Cell::ask(std::string_view actor, Payload request, Milliseconds timeout,
               ReplyHandler on_reply) {
  const std::uint64_t question = ++latest_serial_;
  const Error late(ErrorKind::timeout, fmt::format("the actor {} did not answer {} within {} ms",
                                                   actor, request.type_name(), timeout.count()));
  const Timer timer =
      after(timeout, [this, question, late] { settle(question, Payload::failure(late)); });
  questions_.emplace(question, Question{std::move(on_reply), serving_, timer});
  const auto post_reply = [self = weak_self(), question](const Payload& reply) {
    if (const auto cell = self.lock()) {
      cell->post({.kind = Message::Kind::reply, .payload = reply, .request = question});
    }
  };
  bus_.ask(actor, std::move(request), post_reply, name_);
}

void Cell::settle(std::uint64_t question, const Payload& reply) {
  const auto open = questions_.extract(question);
  if (open.empty()) return;  // The answer came after its timeout.
  cancel(open.mapped().timeout);
  serving_ = open.mapped().serving;
  open.mapped().on_reply(reply);
}

void Cell::publish(const Payload& event) { bus_.publish(event, name_); }

Context::Timer Cell::after(Milliseconds delay, std::function<void()> action) {
  const TimePoint due = later(scheduler().now(), delay);
  timers_.emplace(++latest_serial_, Alarm{due, std::move(action)});
  first_due_ = std::min(first_due_, due);
  return latest_serial_;
}

std::function<void()> Cell::errand(std::function<void()> action) {
  return [self = weak_self(), action = std::move(action)] {
    if (const auto cell = self.lock())
      cell->post({.kind = Message::Kind::errand, .errand = action});
  };
}

Progress Cell::step() noexcept {
  Progress progress = Progress::advanced;
  try {
    if (!fire_a_timer()) {
      if (const auto message = mailbox_.take()) {
        deliver(*message);
      } else {
        if (timers_.empty()) first_due_ = never;
        scheduler().wake_later(*this, first_due_, std::nullopt);
        progress = Progress::done;
      }
    }
  } catch (...) {
    report(current_error());
  }
  serving_ = {};
  return progress;
}

bool Cell::fire_a_timer() {
  if (first_due_ == never || scheduler().now() < first_due_) return false;
  const auto first =
      std::ranges::min_element(timers_, {}, [](const auto& timer) { return timer.second.due; });
  first_due_ = first == timers_.end() ? never : first->second.due;
  if (scheduler().now() < first_due_) return false;
  timers_.extract(first).mapped().action();
  return true;
}

void Cell::deliver(const Message& message) {
  switch (message.kind) {
    case Message::Kind::request: {
      serving_ = message.responder;
      auto handler = request_handlers_.find(message.payload.type_id());
      if (handler == request_handlers_.end()) handler = request_handlers_.find(0);
      if (handler == request_handlers_.end()) {
        throw Error(ErrorKind::internal, fmt::format("the actor {} does not answer {}", name_,
                                                     message.payload.type_name()));
      }
      handler->second(message.payload, message.responder);
      break;
    }
    case Message::Kind::reply:
      settle(message.request, message.payload);
      break;
    case Message::Kind::event: {
      const auto handler = event_handlers_.find(message.payload.type_id());
      if (handler != event_handlers_.end()) handler->second(message.payload);
      break;
    }
    case Message::Kind::errand:
      message.errand();
      break;
  }
}

void Cell::report(const Error& error) {
  if (!serving_.fail(error)) services().log.warn(fmt::format("{}: {}", name_, error.what()));
}

}  // namespace plait
