#pragma once

#include <map>
#include <memory>
#include <string>

#include "bus/actor.hpp"
#include "components/transport_manager/connection.hpp"
#include "interfaces/link_driver.hpp"
#include "interfaces/schemas/peers.capnp.h"

namespace plait {

/// A peer's connection, and the `hello` with which it began.
struct Caller {
  std::shared_ptr<Connection> connection;
  int rank = 0;
  bool control = false;
  Lane lane = Lane::collective;
  LinkKind kind = LinkKind::same_process;
  std::string offer;
  std::vector<Descriptor> descriptors;
};

/// How to reach a rank's endpoint.
struct Contact {
  std::string local_address;
  std::string key;
};

/// What a runtime's endpoints share: the socket at which peers call, and the link drivers.
class Switchboard {
 public:
  struct Extension {
    std::function<void(Caller)> on_caller;
    /// Some caller could not be taken, and there is no telling whose it was.
    Connection::EndHandler on_error;
  };

  explicit Switchboard(Context& context);

  /// Routes the callers that name the returned contact's key.
  Contact plug_in(Extension extension);
  void unplug(const Contact& contact) { extensions_.erase(contact.key); }

  std::shared_ptr<Connection> dial(const Contact& contact);
  [[nodiscard]] LinkKind kind_for(const Contact& contact) const;
  LinkDriver& driver(LinkKind kind);

 private:
  void admit(std::unique_ptr<Socket> socket);
  void route(const Connection* connection, schema::Handshake::Hello::Reader hello,
             std::vector<Descriptor>& descriptors);
  void report(const Error& error);

  Context& context_;
  std::map<LinkKind, std::unique_ptr<LinkDriver>> drivers_;
  std::shared_ptr<Acceptor> acceptor_;
  std::map<const Connection*, std::shared_ptr<Connection>> strangers_;
  std::map<std::string, Extension, std::less<>> extensions_;
};

}  // namespace plait
