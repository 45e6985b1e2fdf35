#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "bus/bus.hpp"

namespace plait::kit {

/// Where the answer to a request turns up. Copies share it.
class Answer {
 public:
  [[nodiscard]] ReplyHandler handler() const {
    return [payload = payload_](const Payload& reply) {
      if (*payload) throw std::logic_error("a request was answered twice");
      *payload = reply;
    };
  }

  [[nodiscard]] bool given() const { return payload_->has_value(); }

  /// Throws if it has not come.
  [[nodiscard]] const Payload& payload() const {
    if (!given()) throw std::logic_error("the request has not been answered");
    return **payload_;
  }

  /// Also throws if it is a failure.
  const Payload& get() const {
    payload().check();
    return payload();
  }

 private:
  std::shared_ptr<std::optional<Payload>> payload_ = std::make_shared<std::optional<Payload>>();
};

/// One runtime's bus and services, on a scheduler and a network that the test supplies. The
/// scheduler must have stopped before the node is destroyed.
struct Node {
  /// It has Plait's own devices, too.
  Node(Registry parts, Scheduler& scheduler, Network& network, const DeviceProfile& profile = {});

  /// Only sends the request.
  Answer ask(std::string_view actor, const Payload& request) {
    Answer answer;
    bus.ask(actor, request, answer.handler());
    return answer;
  }

  Log log;
  Registry registry;
  std::shared_ptr<Heap> heap;
  Devices devices;
  Handles handles;
  Bus bus;
};

}  // namespace plait::kit
