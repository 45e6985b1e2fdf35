#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "components/transport_manager/control_channel.hpp"
#include "components/transport_manager/link_opener.hpp"
#include "interfaces/schemas/transport_manager.capnp.h"

namespace plait {

/// One rank's presence in one communicator: its control channel and its links.
class Endpoint {
 public:
  Endpoint(Context& context, Switchboard& switchboard, Handle group);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  [[nodiscard]] const Contact& contact() const { return contact_; }
  [[nodiscard]] const Group& group() const { return *group_; }
  ControlChannel& control() { return control_; }

  void join(schema::Join::Reader request, const Responder& responder);
  void open_link(Lane lane, int peer);
  /// No call may be running. `on_gone` may destroy the endpoint.
  void leave(std::function<void()> on_gone);

 private:
  void answer(Caller caller);
  void dial_neighbour(int peer);
  void finish_join();
  void announce_failure();
  void announce_link(Lane lane, int peer, LinkKind kind);

  Context& context_;
  Switchboard& switchboard_;
  Handle handle_;
  std::shared_ptr<Group> group_;
  ControlChannel control_;
  Contact contact_;
  std::vector<Contact> contacts_;
  Budget budget_;
  std::optional<LinkOpener> links_;  // Between joining and leaving.
  std::vector<Caller> early_callers_;
  std::map<int, std::shared_ptr<Connection>> dialled_neighbours_;
  Responder joining_;
};

}  // namespace plait
