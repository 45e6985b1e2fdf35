#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "components/transport_manager/acceptor.hpp"
#include "interfaces/schemas/peers.capnp.h"

namespace plait {

/// The built-in store, for the start-up of one communicator.
///
/// It stops listening once all ranks have come. So a rank that hurries on to create the next
/// communicator at the same address finds nobody there and tries again, instead of finding this
/// one.
///
/// Ranks of a *nameless* job cannot be told from those of another that is started with it. So the
/// last to come is kept waiting a little, in which time a second claim to a rank would fail both.
class StoreServer {
 public:
  /// `on_idle` may destroy the server.
  StoreServer(Context& context, const std::string& address, const Credentials& credentials,
              bool nameless, std::function<void()> on_idle);
  StoreServer(const StoreServer&) = delete;
  StoreServer& operator=(const StoreServer&) = delete;
  ~StoreServer() { context_.cancel(settling_); }

  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  struct Client {
    std::shared_ptr<Connection> connection;
    int rank;
    bool said_goodbye = false;
    std::optional<std::string> awaited_key = {};
  };

  void admit(const std::shared_ptr<Connection>& connection, schema::StorePacket::Reader first);
  void serve(Client& client, schema::StorePacket::Reader packet);
  void answer_if_set(Client& client);
  void drop(const Connection* connection);
  void fail(const Error& cause);
  void tell_failure(Client& client);

  Context& context_;
  bool nameless_;
  Context::Timer settling_ = 0;
  std::function<void()> on_idle_;
  std::shared_ptr<Acceptor> acceptor_;
  std::string address_;
  std::map<const Connection*, Client> clients_;
  std::map<std::string, std::string> values_;
  std::set<int> ranks_;
  int size_ = 0;
  std::optional<Error> failure_;
};

}  // namespace plait
