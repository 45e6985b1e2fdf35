#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

#include "bus/actor.hpp"
#include "bus/registry.hpp"

namespace plait::kit {

/// An actor that does what a test tells it to. Write its script before the bus starts. It must
/// outlive the bus.
class MockActor {
 public:
  /// `handler(Request::Reader, const Responder&)`
  template <class Request, class Handler>
  void answer(Handler handler) {
    script_.emplace_back([handler](Context& context) { context.answer<Request>(handler); });
  }

  /// Leaves these requests open, in `held`.
  template <class Request>
  void hold() {
    answer<Request>([this](auto /*request*/, const Responder& duty) { held.push_back(duty); });
  }

  /// `handler(Event::Reader)`
  template <class Event, class Handler>
  void subscribe(Handler handler) {
    script_.emplace_back([handler](Context& context) { context.subscribe<Event>(handler); });
  }

  Registry::Factory factory() {
    return [this](Context& context) {
      context_ = &context;
      for (const auto& line : script_) line(context);
      return std::make_unique<Actor>();
    };
  }

  /// Once the bus has started: has `action` run as one of the actor's handlers.
  void act(std::function<void()> action) { context().errand(std::move(action))(); }
  /// For the actor's handlers.
  Context& context() {
    if (context_ == nullptr) throw std::logic_error("a mock can act only once it has been started");
    return *context_;
  }

  std::vector<Responder> held;

 private:
  std::vector<std::function<void(Context&)>> script_;
  Context* context_ = nullptr;
};

}  // namespace plait::kit
