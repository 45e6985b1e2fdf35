#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "components/transport_manager/acceptor.hpp"
#include "components/transport_manager/control_channel.hpp"
#include "components/transport_manager/link_opener.hpp"

namespace plait {

/// One rank's presence in one communicator: its listeners, its control channel and its links.
class Endpoint {
 public:
  Endpoint(Context& context, LinkDrivers& drivers, schema::OpenEndpoint::Reader request);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { context_.cancel(timer_); }

  void describe(schema::OpenEndpoint::Reader request, schema::Contact::Builder contact) const;
  [[nodiscard]] const Group& group() const { return *group_; }
  ControlChannel& control() { return control_; }

  void join(schema::Join::Reader request, const Responder& responder);
  void open_link(Lane lane, int peer);
  /// No call may be running. After `on_gone`, destroying the endpoint loses nothing.
  void leave(const std::function<void()>& on_gone);

 private:
  using Purpose = schema::Handshake::Purpose;

  std::shared_ptr<Acceptor> listen(const std::string& address);
  void answer(Caller caller);
  void dial_neighbour(int peer, Purpose purpose);
  void probe_missing_neighbours();
  void finish_join();
  void linger(TimePoint since, const std::function<void()>& on_gone);
  [[nodiscard]] std::vector<Link*> open_links() const;
  void announce_failure();
  void announce_link(Lane lane, int peer);

  Context& context_;
  LinkDrivers& drivers_;
  Handle handle_;
  std::shared_ptr<Group> group_;
  ControlChannel control_;
  std::string key_;
  std::string job_secret_;
  std::string why_no_rdma_;
  std::shared_ptr<Acceptor> local_acceptor_;
  std::shared_ptr<Acceptor> network_acceptor_;
  std::optional<Directory> directory_;  // From joining on.
  Budget budget_;
  std::optional<LinkOpener> links_;  // Between joining and leaving.
  std::vector<Caller> early_callers_;
  std::map<int, std::shared_ptr<Connection>> dialled_neighbours_;
  Responder joining_;
  TimePoint join_deadline_ = never;
  Context::Timer timer_ = 0;  // While joining or leaving.
};

}  // namespace plait
