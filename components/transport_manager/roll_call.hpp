#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "components/transport_manager/control_channel.hpp"

namespace plait {

/// Finds out whose fault a timeout is. The rank that a call waits for is often only waiting itself.
///
/// The question "who has not made call n?" floods the control channel. A rank that is late says so.
/// Since every rank passes the question to all its neighbours, one that does not is stopped or cut
/// off, and its neighbours say so. A group has one roll call at most, as it then fails.
///
/// Sends and receives have no numbers. For those, each rank says whom it waits for, and the chain
/// ends at a rank that waits for nobody, or in a circle.
class RollCall {
 public:
  RollCall(Context& context, Group& group, ControlChannel& channel)
      : context_(context), group_(group), channel_(channel) {}
  RollCall(const RollCall&) = delete;
  RollCall& operator=(const RollCall&) = delete;
  ~RollCall();

  /// Soon fails the group with `complaint` and who is at fault, or else with `suspicion`. The
  /// `number` is 0 for a send or receive.
  void begin(std::uint32_t number, const std::string& complaint, const std::string& suspicion);
  void hear(int neighbour, schema::Notice::Reader notice);

 private:
  struct Finding {
    bool silent;
    std::optional<Signature> last_call;
  };

  void ask(std::uint32_t number);
  void note(int rank, const Finding& finding);
  void note_wait(int rank, int awaited);
  [[nodiscard]] std::string verdict(bool silent) const;
  [[nodiscard]] std::string chain_of_waits() const;

  Context& context_;
  Group& group_;
  ControlChannel& channel_;
  Context::Timer silence_ = 0;
  Context::Timer conclusion_ = 0;
  std::set<int> answered_;
  std::map<int, Finding> findings_;
  std::map<int, int> waits_;
};

}  // namespace plait
