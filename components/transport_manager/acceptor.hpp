#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "components/transport_manager/connection.hpp"
#include "platform/net/authentication.hpp"

namespace plait {

/// Listens for an actor until it is dropped, and hands on the callers that authenticate and send a
/// first packet. Strangers get a bounded number of descriptors for a bounded time, and nothing
/// else.
class Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  struct Options {
    std::string address;
    Credentials credentials;
    std::size_t most_packet_bytes;
    /// The connection is paused. If this throws, or does not keep it, it is closed.
    std::function<void(const std::shared_ptr<Connection>&, const Packet&, std::vector<Descriptor>&)>
        on_caller;
    /// The machine refused to take a caller.
    Connection::EndHandler on_error;
  };

  static std::shared_ptr<Acceptor> open(Context& context, Options options);

  Acceptor(Context& context, Options options);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

  [[nodiscard]] const std::string& address() const { return listener_->address(); }

  /// From now on each caller gets `packet`, and is dropped. The options' handlers are forgotten.
  void answer_all_with(std::string packet);

  /// Takes a caller that came another way, and needs no authentication.
  void admit(std::unique_ptr<Socket> socket);

 private:
  struct Stranger {
    std::shared_ptr<Connection> connection;
    TimePoint since;
    Context::Timer limit = 0;
  };
  using Strangers = std::list<Stranger>;

  std::function<void()> pump_action();
  void pump();
  bool make_room();
  std::shared_ptr<Connection> dismiss(Strangers::iterator stranger);

  Context& context_;
  Options options_;
  std::unique_ptr<Listener> listener_;
  Strangers strangers_;
};

}  // namespace plait
