#pragma once

#include <functional>
#include <memory>

#include "bus/payload.hpp"

namespace plait {

/// Takes a request's answer, which may be a failure.
using ReplyHandler = std::function<void(const Payload&)>;

/// The duty to answer one request. An actor may keep it, and answer later. Copies share the duty:
/// the first answer counts, and if the last copy dies with none given, the request fails.
class Responder {
 public:
  /// For a request whose sender wants no answer.
  Responder() = default;
  explicit Responder(ReplyHandler deliver);

  /// These return whether anybody was still waiting for the answer.
  bool reply(const Payload& payload) const;
  bool fail(const Error& error) const { return reply(Payload::failure(error)); }

  template <class Reply, class Fill>
  void reply(Fill fill) const {
    reply(Payload::make<Reply>(fill));
  }

  /// Answers a request that has no `Reply`.
  void done() const;

 private:
  struct Duty;
  std::shared_ptr<Duty> duty_;
};

}  // namespace plait
