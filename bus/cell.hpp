#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "bus/actor.hpp"
#include "bus/mailbox.hpp"
#include "bus/registry.hpp"

namespace plait {

class Bus;

/// Houses one actor: its mailbox, handlers, open questions and timers. A step delivers one message
/// or fires one timer.
class Cell final : public Job, public Context {
 public:
  Cell(Bus& bus, std::string name);

  void start(const Registry::Factory& factory) { actor_ = factory(*this); }
  /// Messages wait in the mailbox until this.
  void open();
  /// Destroys the actor and fails its requests. No step may be running, or ever run again.
  void stop();

  /// From any thread.
  void post(Message message);
  /// Until it is open, the actor may yet subscribe.
  [[nodiscard]] bool may_want(std::uint64_t type) const {
    return !open_ || event_handlers_.contains(type);
  }

  void ask(std::string_view actor, Payload request, Milliseconds timeout,
           ReplyHandler on_reply) override;
  void publish(const Payload& event) override;
  Timer after(Milliseconds delay, std::function<void()> action) override;
  void cancel(Timer timer) override { timers_.erase(timer); }
  std::function<void()> errand(std::function<void()> action) override;
  [[nodiscard]] const Services& services() const override;

 private:
  struct Question {
    ReplyHandler on_reply;
    Responder serving;
    Timer timeout;
  };
  struct Alarm {
    TimePoint due;
    std::function<void()> action;
  };

  Progress step() noexcept override;
  bool fire_a_timer();
  void deliver(const Message& message);
  void settle(std::uint64_t question, const Payload& reply);
  void report(const Error& error);
  std::weak_ptr<Cell> weak_self();

  void add_request_handler(std::uint64_t type, RequestHandler handler) override;
  void add_event_handler(std::uint64_t type, EventHandler handler) override;

  Bus& bus_;
  std::string name_;
  Mailbox mailbox_;
  std::atomic<bool> open_ = false;
  std::atomic<bool> stopped_ = false;
  std::unordered_map<std::uint64_t, RequestHandler> request_handlers_;
  std::unordered_map<std::uint64_t, EventHandler> event_handlers_;
  std::unordered_map<std::uint64_t, Question> questions_;
  std::map<Timer, Alarm> timers_;
  TimePoint first_due_ = never;  // No timer is due before.
  std::uint64_t latest_serial_ = 0;
  Responder serving_;
  std::unique_ptr<Actor> actor_;
};

}  // namespace plait
