#pragma once

#include <memory>

#include "plait/plait.hpp"

namespace plait {

class RuntimeCore;

/// The library's way behind the public classes.
struct detail::Access {
  static Runtime runtime(std::shared_ptr<RuntimeLease> lease) { return Runtime(std::move(lease)); }
  static const std::shared_ptr<RuntimeCore>& core(const Runtime& runtime);

  /// Takes over one of the operation's references.
  static Event event(Operation& operation) {
    Event event;
    event.operation_ = &operation;
    return event;
  }
  static Operation* operation(const Event& event) { return event.operation_; }

  static StreamState& state(const Stream& stream);
  static CommunicatorState& state(const Communicator& communicator);
  static Communicator communicator(std::unique_ptr<CommunicatorState> state);

  [[noreturn]] static void refuse_moved_from(const char* what);
  [[noreturn]] static void refuse_inherited(const char* what);
};

}  // namespace plait
