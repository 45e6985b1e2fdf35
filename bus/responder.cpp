#include "bus/responder.hpp"

#include <utility>

#include "interfaces/schemas/bus.capnp.h"

namespace plait {

struct Responder::Duty {
  explicit Duty(ReplyHandler handler) : deliver(std::move(handler)) {}

  ~Duty() {
    try {
      if (deliver) deliver(Payload::failure({ErrorKind::aborted, "an actor dropped the request"}));
    } catch (const std::exception&) {
      deliver = nullptr;  // Out of memory: the sender's timeout remains.
    }
  }

  ReplyHandler deliver;
};

Responder::Responder(ReplyHandler deliver) : duty_(std::make_shared<Duty>(std::move(deliver))) {}

bool Responder::reply(const Payload& payload) const {
  if (!duty_ || !duty_->deliver) return false;
  std::exchange(duty_->deliver, nullptr)(payload);
  return true;
}

void Responder::done() const { reply(Payload::make<schema::Done>()); }

}  // namespace plait
