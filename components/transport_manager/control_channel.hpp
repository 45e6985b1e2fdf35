#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "components/transport_manager/connection.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/schemas/peers.capnp.h"
#include "platform/os/vital_sign.hpp"

namespace plait {

/// A rank whose actors do not answer in this time is stopped or cut off. No survivors go on without
/// it sooner.
inline constexpr Milliseconds time_to_answer{3000};

/// Carries news to every rank of a group, and notices when a rank is lost.
///
/// Each rank has a connection to its few neighbours, and passes on what it has not heard before. So
/// news arrives in log n hops, no rank is special, and it takes many deaths to cut anyone off. A
/// connection that ends without a farewell is a death; so is silence from another host.
class ControlChannel {
 public:
  struct Handlers {
    /// Once, when the group's failure has been sent on.
    std::function<void()> on_failure;
    /// A neighbour has said farewell.
    std::function<void()> on_farewell;
    /// For the notices that are not the channel's own business.
    std::function<void(int neighbour, schema::Notice::Reader)> on_notice;
  };

  ControlChannel(Context& context, Group& group, Handlers handlers);
  ControlChannel(const ControlChannel&) = delete;
  ControlChannel& operator=(const ControlChannel&) = delete;
  ~ControlChannel() { stop_timers(); }

  /// Whether `peer` is a neighbour that has not been added yet.
  [[nodiscard]] bool expects(int peer) const;
  [[nodiscard]] bool has(int peer) const { return neighbours_.contains(peer); }
  /// Also if it has been lost for its silence. A process that has ended has no connection.
  [[nodiscard]] bool is_connected_to(int peer) const { return has(peer) || silent_.contains(peer); }
  /// Whether its connection has ended, with nothing lost that it had said before.
  [[nodiscard]] bool saw_end_of(int peer) const { return seen_to_end_.contains(peer); }
  /// A connection has ended while its host was out of reach, so the others may have gone on.
  [[nodiscard]] bool may_have_missed_news() const { return may_have_missed_news_; }
  void give_up_on(int peer) { std::erase(missing_, peer); }
  [[nodiscard]] const std::vector<int>& missing() const { return missing_; }
  /// `files` are a local neighbour's call log and vital sign; one on another host has none.
  void add(int peer, const std::shared_ptr<Connection>& connection,
           const std::vector<Descriptor>& files);
  /// Before the first `add`. `silence_limit` is for neighbours on other hosts. Network links show a
  /// local peer's death only once its memory is freed, so with those its vital sign is watched.
  void set_up(Milliseconds silence_limit, bool has_network_links);

  [[nodiscard]] std::vector<int> neighbours() const;
  /// For one on another host, as of its last heartbeat.
  [[nodiscard]] std::optional<Signature> last_call_of(int neighbour) const;

  template <class Fill>
  void tell_neighbours(Fill fill) {
    tell_all(serialize<schema::Notice>(fill));
  }

  /// Fails the group, unless it has failed already, and makes sure that all ranks hear the cause.
  void fail(const Error& cause);

  /// Says farewell. A neighbour that has heard it hangs up.
  void leave();
  [[nodiscard]] bool all_hung_up() const { return neighbours_.empty(); }

 private:
  struct Neighbour {
    std::shared_ptr<Connection> connection;
    std::shared_ptr<const CallLog> calls = {};
    std::optional<VitalSign> vital_sign = {};
    bool seems_dead = false;
    std::optional<Signature> last_call = {};
    int silent_beats = 0;
    TimePoint last_beat = {};
    /// Until then, nothing stood between the two hosts.
    TimePoint in_reach = {};
  };

  void hear(int peer, schema::Notice::Reader notice);
  void beat();
  void keep_silent(int peer, const Neighbour& neighbour);
  void note_end(int peer, const Neighbour& neighbour);
  void watch_vital_signs();
  void stop_timers();
  void lose(int peer, const std::string& how);
  void tell_all(const std::string& notice);
  [[nodiscard]] std::string failure_notice() const;

  Context& context_;
  Group& group_;
  Handlers handlers_;
  std::vector<int> missing_;
  std::map<int, Neighbour> neighbours_;
  /// Neighbours that were lost for their silence. One that comes back must find out what has
  /// happened since, or it would take the others for dead.
  std::map<int, Neighbour> silent_;
  std::set<int> seen_to_end_;
  bool may_have_missed_news_ = false;
  Milliseconds silence_limit_ = Milliseconds::max();
  bool has_network_links_ = false;
  Context::Timer next_beat_ = 0;
  Context::Timer next_look_ = 0;
  bool failure_told_ = false;
  bool leaving_ = false;
};

}  // namespace plait
