#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "components/transport_manager/caller.hpp"
#include "components/transport_manager/retry/session.hpp"

namespace plait {

/// An endpoint's sessions, and the carriers for them. The rank that opened a session dials its
/// carriers. The other may be the only one to see a break, so it *nudges* the opener; both kinds of
/// call also find out whether the peer is dead, as then nobody listens.
class Sessions {
 public:
  /// `dial` makes a plain connection to a rank, or gives null if that is not possible yet.
  Sessions(Context& context, int rank, std::function<std::shared_ptr<Connection>(int)> dial);
  Sessions(const Sessions&) = delete;
  Sessions& operator=(const Sessions&) = delete;
  ~Sessions();

  std::unique_ptr<Socket> open(int peer);

  [[nodiscard]] static bool concerns(const Caller& caller);
  /// Returns the socket of a new session, if that is what the caller opens.
  std::unique_ptr<Socket> answer(const Caller& caller);

 private:
  struct Entry {
    std::shared_ptr<Session> session;
    int peer;
    bool ours;
    bool established = false;
    std::shared_ptr<Connection> call = {};
    TimePoint call_deadline = never;
    int doublings = 0;
    Context::Timer timer = 0;
  };

  Entry& add(const std::string& name, int peer, bool ours);
  void review(const std::string& name);
  void review_after(const std::string& name, Milliseconds delay);
  void call(const std::string& name, Entry& entry);

  Context& context_;
  int rank_;
  std::function<std::shared_ptr<Connection>(int)> dial_;
  std::map<std::string, Entry> entries_;
  std::shared_ptr<Sessions*> self_ = std::make_shared<Sessions*>(this);  // Sessions outlive this.
};

}  // namespace plait
