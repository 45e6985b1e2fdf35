#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "components/transport_manager/acceptor.hpp"
#include "components/transport_manager/control_channel.hpp"
#include "components/transport_manager/link_opener.hpp"
#include "components/transport_manager/rdma_trial.hpp"
#include "components/transport_manager/regrouping.hpp"
#include "components/transport_manager/ring_closer.hpp"
#include "components/transport_manager/roll_call.hpp"
#include "components/transport_manager/stalls.hpp"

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
  Stalls& stalls() { return stalls_; }
  RollCall& roll_call() { return roll_call_; }

  void join(schema::Join::Reader request, const Responder& responder);
  void open_link(Lane lane, int peer);
  /// `host_store` opens a store at an address, and returns where it is.
  void regroup(schema::Regroup::Reader request,
               const std::function<std::string(const std::string&, const Credentials&)>& host_store,
               const Responder& responder);
  void note_regrouped();
  /// No call may be running. After `on_gone`, destroying the endpoint loses nothing.
  void leave(const std::function<void()>& on_gone);
  /// After `on_gone`. If a rank that was left out of a shrink may live, these listeners tell it so
  /// for as long as they are kept. Without them it would take this rank for dead, and go on too.
  std::vector<std::shared_ptr<Acceptor>> leave_word();

 private:
  using Purpose = schema::Handshake::Purpose;

  std::shared_ptr<Acceptor> listen(const std::string& address);
  void answer(Caller caller);
  void hear(int neighbour, schema::Notice::Reader notice);
  void add_neighbour(int peer, const std::shared_ptr<Connection>& connection,
                     const std::vector<Descriptor>& descriptors);
  [[nodiscard]] std::vector<int> files_for(int peer) const;
  void dial_neighbour(int peer, Purpose purpose);
  void probe_missing_neighbours();
  void try_rdma(std::size_t buffer_bytes);
  void finish_join();
  void hear_decision(const Regrouping::Decision& decision, bool allows_minority);
  [[nodiscard]] bool must_leave_word() const { return regrouped_ && left_out_the_living_; }
  void linger(TimePoint since, const std::function<void()>& on_gone);
  [[nodiscard]] std::vector<Link*> open_links() const;
  void announce_failure();
  void announce_link(Lane lane, int peer);

  Context& context_;
  LinkDrivers& drivers_;
  Handle handle_;
  std::shared_ptr<Group> group_;
  Descriptor
      calls_file_;  // For neighbours on this host, who can then tell what a stopped rank did last.
  Sessions sessions_;
  ControlChannel control_;
  Stalls stalls_;
  RollCall roll_call_;
  std::string key_;
  std::string job_secret_;
  std::string why_no_rdma_;
  std::shared_ptr<Acceptor> local_acceptor_;
  std::shared_ptr<Acceptor> network_acceptor_;
  std::optional<Directory> directory_;  // From joining on.
  Budget budget_;
  std::optional<LinkOpener> links_;        // Between joining and leaving.
  std::optional<Regrouping> regrouping_;   // Likewise.
  std::optional<RingCloser> ring_closer_;  // Likewise.
  std::optional<RdmaTrial> rdma_trial_;    // While joining.
  std::string rdma_failure_;
  Responder regrouping_responder_;
  bool regrouped_ = false;
  bool left_out_the_living_ = false;
  std::vector<Caller> early_callers_;
  std::map<int, std::shared_ptr<Connection>> dialled_neighbours_;
  Responder joining_;
  TimePoint join_deadline_ = never;
  Context::Timer timer_ = 0;  // While joining or leaving.
};

}  // namespace plait
