#pragma once

#include <functional>
#include <memory>

#include "interfaces/collective/codec.hpp"
#include "interfaces/collective/executable.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/collective/plan.hpp"
#include "interfaces/device/device.hpp"

namespace plait {

struct Binding {
  std::shared_ptr<Group> group;
  /// At least the plan's slots.
  std::shared_ptr<void> scratch;
  DataType type;
  Op op;
  /// The one that the plan names.
  std::shared_ptr<const Codec> codec = {};
  /// If set, it is asked once for each peer what to use in place of the group's link.
  std::function<Link*(Link& link, int peer)> wrap_link = {};
};

/// The one executor of all plans. The plan must be well formed; its links need not be open yet.
std::shared_ptr<Executable> bind_plan(const Plan& plan, Binding binding, Device& device);

}  // namespace plait
