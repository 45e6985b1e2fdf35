#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "interfaces/collective/rendezvous.hpp"
#include "interfaces/host/scheduler.hpp"
#include "plait/store.hpp"
#include "platform/net/meeting_point.hpp"
#include "platform/net/packet.hpp"
#include "platform/net/packet_socket.hpp"

namespace plait {

/// A store that this runtime serves.
struct HostedStore {
  std::string address;
  /// For any thread.
  std::function<void()> close;
};

/// One rank's use of the built-in store. If any rank fails or dies before its goodbye, the others'
/// next operation throws the cause. Its waits block the calling thread.
class StoreClient final : public Store {
 public:
  StoreClient(Network& network, Scheduler& scheduler, MeetingPoint point, Seat seat,
              TimePoint deadline);
  StoreClient(const StoreClient&) = delete;
  StoreClient& operator=(const StoreClient&) = delete;
  ~StoreClient() override;

  [[nodiscard]] const MeetingPoint& point() const { return point_; }

  /// This rank hosts the store, and closes it if start-up ends without a goodbye.
  void own(HostedStore store) { hosted_ = std::move(store); }
  /// `check` runs now and then in every wait, and throws to give up.
  void check_with(std::function<void()> check) { check_ = std::move(check); }

  /// Throws if another store than its own takes this job's credentials at one of the addresses.
  void refuse_twin(const std::vector<std::string>& addresses);
  /// Tries until it is connected, or throws.
  void find();

  void set(const std::string& key, const std::string& value) override;
  std::optional<std::string> get(const std::string& key, Milliseconds timeout) override;

  /// The address by which this rank reached a store over TCP; otherwise empty.
  [[nodiscard]] const std::string& reached_host() const { return reached_host_; }

  void say_goodbye();
  /// Returns once the server has passed it on, as this process may be hosting that server.
  void report(const Error& cause);

 private:
  bool connect(const std::string& address);
  template <class Fill>
  void send(Fill fill);
  std::optional<Packet> receive(TimePoint deadline);

  Network& network_;
  Scheduler& scheduler_;
  MeetingPoint point_;
  Seat seat_;
  TimePoint deadline_;
  std::function<void()> check_ = [] {};
  HostedStore hosted_;
  /// If the store fails, ranks of two jobs may be on their way, and all should hear why.
  bool lingers_ = false;
  std::optional<PacketSocket> socket_;
  std::string reached_host_;
  bool heard_failure_ = false;
  bool said_goodbye_ = false;
};

}  // namespace plait
