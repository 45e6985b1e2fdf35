#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "bus/payload.hpp"
#include "bus/responder.hpp"

namespace plait {

struct Message {
  enum class Kind : std::uint8_t {
    request,
    reply,
    event,
    errand,  ///< From the actor to itself, by way of another thread: a socket is ready, say.
  };

  Kind kind = Kind::event;
  Payload payload = {};
  Responder responder = {};
  std::uint64_t request = 0;  ///< Which of the receiver's own a reply answers.
  std::function<void()> errand = {};
};

/// A lock-free queue that delivers messages in the order in which they were posted.
///
/// ConcurrentQueue keeps order only among the messages of one thread, but an actor moves between
/// threads. So each message draws a ticket, and the receiver holds back those that overtake.
class Mailbox {
 public:
  Mailbox();
  ~Mailbox();

  /// From any thread.
  void post(Message message);

  /// From one thread at a time. Nothing if the next message is not there yet, in which case its
  /// `post` has not returned.
  std::optional<Message> take();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait
