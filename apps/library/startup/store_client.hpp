#pragma once

#include <optional>
#include <string>

#include "apps/library/startup/meeting_point.hpp"
#include "interfaces/host/scheduler.hpp"
#include "plait/error.hpp"
#include "plait/runtime.hpp"
#include "platform/net/packet.hpp"
#include "platform/net/packet_socket.hpp"

namespace plait {

class RuntimeCore;

/// Hosts a store in this runtime, and returns its root token.
std::string create_root_token(RuntimeCore& runtime, Reach reach);

/// One rank's use of the built-in store, which rank 0 also opens where that is its part. If any
/// rank fails or dies before its goodbye, the others' next operation throws the cause.
class StoreClient final : public Store {
 public:
  StoreClient(RuntimeCore& runtime, const MeetingPoint& point, Seat seat, TimePoint deadline);

  void set(const std::string& key, const std::string& value) override;
  std::optional<std::string> get(const std::string& key, Milliseconds timeout) override;

  /// The address by which this rank reached a store over TCP; otherwise empty.
  [[nodiscard]] const std::string& reached_host() const { return reached_host_; }

  void say_goodbye();
  /// Returns once the server has passed it on, as this process may be hosting that server.
  void report(const Error& cause);

 private:
  /// Closes the store if start-up ends without a goodbye.
  struct Hosting {
    ~Hosting();
    RuntimeCore& runtime;
    std::string address;
    /// If the store fails, ranks of two jobs may be on their way, and all should hear why.
    bool lingers = false;
  };

  void open(const MeetingPoint& point, Seat seat, TimePoint deadline);
  void find(const MeetingPoint& point, Seat seat, TimePoint deadline);
  bool connect(const std::string& address, const Credentials& credentials, Seat seat,
               TimePoint deadline);
  template <class Fill>
  void send(Fill fill);
  std::optional<Packet> receive(TimePoint deadline);

  RuntimeCore& runtime_;
  Scheduler& scheduler_;
  int rank_;
  Hosting hosting_;
  std::optional<PacketSocket> socket_;
  std::string reached_host_;
  bool heard_failure_ = false;
  bool said_goodbye_ = false;
};

}  // namespace plait
