#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bus/actor.hpp"
#include "bus/registry.hpp"
#include "bus/tap.hpp"

namespace plait {

class Cell;

/// Starts the registry's actors on the device's scheduler, and carries their messages. The set of
/// actors is fixed from then on, so sending takes no lock. Messages to one actor arrive in the
/// order in which they were sent, whichever threads sent them.
///
/// Thread-safe, except for `stop`.
class Bus {
 public:
  explicit Bus(const Services& services, std::vector<Tap> taps = {});
  Bus(const Bus&) = delete;
  Bus& operator=(const Bus&) = delete;
  ~Bus() { stop(); }

  /// `on_reply`, if given, runs exactly once, on the thread that answers or fails the request.
  void ask(std::string_view actor, Payload request, ReplyHandler on_reply = nullptr,
           std::string_view from = {});

  /// For a host's thread: blocks for the answer, and throws if that is a failure or comes too late.
  /// `check`, if given, runs several times a second meanwhile, and throws to end the wait.
  Payload ask_and_wait(std::string_view actor, Payload request, Milliseconds timeout,
                       const std::function<void()>& check = {});

  void publish(const Payload& event, std::string_view from = {});

  /// Destroys the actors, and fails every request that is open or comes later. The scheduler must
  /// have stopped.
  void stop();

  /// Requests and events sent so far.
  [[nodiscard]] std::uint64_t message_count() const { return message_count_.load(); }
  [[nodiscard]] const Services& services() const { return services_; }

 private:
  Services services_;
  /// Shared with the requests that are open, since a responder can outlive the bus.
  std::shared_ptr<const std::vector<Tap>> taps_;
  std::map<std::string, std::shared_ptr<Cell>, std::less<>> cells_;
  std::atomic<std::uint64_t> message_count_ = 0;
};

}  // namespace plait
