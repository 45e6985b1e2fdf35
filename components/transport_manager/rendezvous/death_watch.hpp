#pragma once

#include <map>
#include <memory>
#include <string>

#include "interfaces/host/clock.hpp"
#include "interfaces/host/network.hpp"

namespace plait {

/// Lets ranks of one host see each other die while they meet in a store, which would not tell them.
///
/// Each rank listens on a Unix socket, and never accepts. Its *sign* says where. A watcher's
/// connection waits in the backlog, and ends when the listener does.
class DeathWatch {
 public:
  /// `host` is equal for ranks whose Unix sockets reach each other. A sign from before `since`
  /// whose rank is gone at the first look is no death: an earlier try of the job has left it.
  DeathWatch(Network& network, const Clock& clock, const std::string& host, TimePoint since);

  [[nodiscard]] const std::string& sign() const { return sign_; }

  [[nodiscard]] bool knows(int rank) const { return watched_.contains(rank); }
  /// A rank on another host is never found gone.
  void watch(int rank, const std::string& sign);
  /// For another try at the first meeting.
  void start_over() {
    watched_.clear();
    report_key.clear();
  }

  /// Whether a watched rank has died, or ended its start-up in any other way.
  bool is_gone(int rank);

  /// Where in the store a death is reported. Ranks share it while they are at different meetings.
  std::string report_key;

 private:
  Network& network_;
  std::string host_;
  TimePoint since_;
  std::unique_ptr<Listener> listener_;
  std::string sign_;
  std::map<int, std::unique_ptr<Socket>> watched_;
};

}  // namespace plait
