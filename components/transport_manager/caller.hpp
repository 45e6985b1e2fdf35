#pragma once

#include <memory>
#include <string>
#include <vector>

#include "components/transport_manager/connection.hpp"
#include "interfaces/collective/link.hpp"
#include "interfaces/schemas/peers.capnp.h"

namespace plait {

/// A peer's connection, and the `hello` with which it began.
struct Caller {
  std::shared_ptr<Connection> connection;
  int rank;
  schema::Handshake::Purpose purpose;
  Lane lane;
  std::string offer;
  std::vector<Descriptor> descriptors;

  void welcome(std::vector<int> own_descriptors = {}) const {
    connection->send<schema::Handshake>([](auto packet) { packet.initWelcome(0); },
                                        std::move(own_descriptors));
  }
};

/// Sends a `hello` that has no offer.
inline void say_hello(Connection& connection, int rank, schema::Handshake::Purpose purpose,
                      std::vector<int> descriptors = {}) {
  connection.send<schema::Handshake>(
      [&](auto packet) {
        packet.initHello().setRank(rank);
        packet.getHello().setPurpose(purpose);
      },
      std::move(descriptors));
}

}  // namespace plait
