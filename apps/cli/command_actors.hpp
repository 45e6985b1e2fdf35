#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "apps/kit/node.hpp"
#include "platform/threads/device_threads.hpp"

namespace plait {

/// The actors, with the plugins' changes, for a command that only asks them questions. Unlike a
/// `Runtime`, it probes no hardware and writes no trace or recording.
class CommandActors {
 public:
  CommandActors();
  CommandActors(const CommandActors&) = delete;
  CommandActors& operator=(const CommandActors&) = delete;
  ~CommandActors();

  /// Throws if the answer is a failure.
  template <class Request, class Fill>
  Payload ask(std::string_view actor, Fill fill) {
    return node_.bus.ask_and_wait(actor, Payload::make<Request>(fill), Milliseconds::max());
  }

  Handles& handles() { return node_.handles; }
  [[nodiscard]] const Registry& parts() const { return node_.registry; }

 private:
  DeviceThreads threads_{1};
  std::unique_ptr<Network> network_;
  kit::Node node_;
};

/// The graph optimizer's default passes, in order.
std::vector<std::string> ask_for_passes();

}  // namespace plait
