#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "apps/python/group.hpp"

namespace plait::python {

/// The groups of a graph's collectives, which it keeps alive. Make and destroy it with the GIL.
class GraphGroups {
 public:
  using Communicators = std::map<std::string, Communicator*>;

  /// `None`, the world, or a dict by name. A group is a `plait.Communicator`, or a backend of
  /// torch.
  explicit GraphGroups(nanobind::handle given);

  /// Calls `act` while this thread has its turn in each group. Call it without the GIL.
  void in_turn(const std::function<void()>& act) const { in_turn_from(0, act); }
  /// For use in turn.
  [[nodiscard]] Communicators communicators() const;

 private:
  void add(const std::string& name, nanobind::handle group);
  void in_turn_from(std::size_t first, const std::function<void()>& act) const;

  std::vector<nanobind::object> owners_;
  std::map<std::string, Group*> by_name_;
  /// Each once, and by address, so that two threads cannot each wait for the other's turn.
  std::vector<Group*> in_order_;
};

}  // namespace plait::python
