#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "components/transport_manager/connection.hpp"
#include "interfaces/group.hpp"
#include "interfaces/schemas/peers.capnp.h"

namespace plait {

/// The ranks at distances 1, 2, 4 and so on, in both directions, ascending.
std::vector<int> control_neighbours(int rank, int size);

/// Carries failures and the signatures of stalled calls to every rank of a group.
///
/// Each rank has a connection to its few neighbours, and passes on what it has not heard before. So
/// news arrives in log n hops, no rank is special, and it takes many deaths to cut anyone off. A
/// connection that ends without a farewell is a death.
class ControlChannel {
 public:
  /// `on_failure` runs once, when the group's failure has been sent on.
  ControlChannel(Context& context, Group& group, std::function<void()> on_failure);
  ControlChannel(const ControlChannel&) = delete;
  ControlChannel& operator=(const ControlChannel&) = delete;
  ~ControlChannel();

  /// Whether `peer` is a neighbour that has not been added yet.
  [[nodiscard]] bool expects(int peer) const;
  void add(int peer, const std::shared_ptr<Connection>& connection);
  [[nodiscard]] const std::vector<int>& missing() const { return missing_; }

  /// Fails the group, unless it has failed already, and makes sure that all ranks hear the cause.
  void fail(const Error& cause);
  void report_stall(int rank, const Signature& signature);

  /// Says farewell. A neighbour that has heard it hangs up.
  void leave();
  [[nodiscard]] bool all_hung_up() const { return neighbours_.empty(); }

 private:
  struct Stall {
    int rank;
    Signature signature;
    bool compared = false;
  };

  void hear(int peer, schema::Notice::Reader notice);
  void compare_stalls();
  void tell_all(const std::string& notice);
  [[nodiscard]] std::string failure_notice() const;

  Context& context_;
  Group& group_;
  std::function<void()> on_failure_;
  std::vector<int> missing_;
  std::map<int, std::shared_ptr<Connection>> neighbours_;
  std::deque<Stall> stalls_;
  Context::Timer compare_again_ = 0;
  bool failure_told_ = false;
  bool leaving_ = false;
};

}  // namespace plait
