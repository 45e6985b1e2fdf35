#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "components/transport_manager/caller.hpp"
#include "components/transport_manager/control_channel.hpp"
#include "components/transport_manager/directory.hpp"

namespace plait {

/// How the survivors of a failed group agree on who they are.
///
/// Each *reports* to the lowest rank that answers, and the one that finds nobody below itself
/// leads. The leader waits until every higher rank has reported, or is found dead or silent, or the
/// time is up. Then it opens a store and tells them all. They start a communicator there, which
/// succeeds only if everyone on the list takes part. This uses connections of its own, so any
/// number of ranks may be dead.
///
/// A rank is *dead* if its host says that nobody listens at its address. One that is only silent,
/// or has not begun, is *absent*, and may be regrouping elsewhere. So the members must outnumber
/// the absent: of two groups, each counts the other's members as absent, and only one can do that.
///
/// A refusal proves less in two cases, which the control channel shows. A firewall may refuse calls
/// in a host's name. And ranks may have gone on, and ended, while they were out of reach.
class Regrouping {
 public:
  struct Decision {
    /// In a tie, the side with the lowest rank.
    [[nodiscard]] bool is_majority() const {
      return members.size() > absent.size() ||
             (members.size() == absent.size() && members.front() < absent.front());
    }

    std::vector<int> members;
    std::vector<int> absent;
    /// Empty if they do not go on.
    std::string store_address;
  };
  struct Handlers {
    /// Returns the store's address.
    std::function<std::string()> open_store;
    std::function<void(const Decision&)> on_decision;
    /// A rank has answered that the survivors have gone on.
    std::function<void()> on_too_late;
  };

  Regrouping(Context& context, const Directory& directory, const ControlChannel& control, int rank,
             int size)
      : context_(context), directory_(directory), control_(control), rank_(rank), size_(size) {}
  Regrouping(const Regrouping&) = delete;
  Regrouping& operator=(const Regrouping&) = delete;
  ~Regrouping() { stop(); }

  /// `patience` is how long a rank that lives is waited for.
  void begin(Milliseconds patience, bool allows_minority, Handlers handlers);
  void stop();
  /// Reports may come before this rank has begun.
  void take_report(const Caller& caller);

 private:
  struct Probe {
    std::shared_ptr<Connection> connection;
    TimePoint since;
  };

  /// The lowest rank that is not out.
  struct Candidate {
    int rank = -1;
    std::shared_ptr<Connection> connection = {};
    TimePoint give_up = never;
  };

  void go_on();
  void choose(int rank);
  void hear(schema::Handshake::Reader answer);
  void follow();
  void lead();
  void probe(int peer);
  void note_end(int peer, const Error& cause);
  void note_silent(int peer);
  [[nodiscard]] Decision count() const;
  void decide();
  void conclude(const Decision& decision);

  Context& context_;
  const Directory& directory_;
  const ControlChannel& control_;
  int rank_;
  int size_;
  Milliseconds patience_{};
  bool allows_minority_ = false;
  Handlers handlers_;
  Context::Timer timer_ = 0;
  bool begun_ = false;
  Candidate candidate_;
  TimePoint deadline_ = never;
  std::map<int, std::shared_ptr<Connection>> reports_;
  std::map<int, Probe> probes_;
  std::map<int, TimePoint> answered_;
  /// Ranks that are not waited for any more.
  std::set<int> out_;
  /// Since when their connections have broken, for no cause that shows them dead.
  std::map<int, TimePoint> unreachable_;
  std::set<int> silent_;
  std::set<int> dead_;
  /// On other hosts. A call to them was refused while their control connection was open.
  std::set<int> refusing_;
  /// In a try that failed. They may have gone on since, and ended.
  std::set<int> once_absent_;
  int last_probed_ = 0;
};

}  // namespace plait
