#include "apps/python/core/graph_groups.hpp"

#include <algorithm>

#include "apps/python/core/communicator.hpp"
#include "apps/python/core/errors.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

Group& group_of(nb::handle given) {
  if (nb::isinstance<Membership>(given)) return nb::cast<Membership&>(given).group;
  if (!nb::hasattr(given, "_plait_group")) {
    refuse_type("groups has " + quoted(given) +
                "; give a plait.Communicator, or a dict of them by name");
  }
  return *static_cast<Group*>(nb::cast<nb::capsule>(given.attr("_plait_group")()).data());
}

}  // namespace

GraphGroups::GraphGroups(nb::handle given) {
  if (nb::isinstance<nb::dict>(given)) {
    for (const auto [name, group] : nb::borrow<nb::dict>(given)) add(text_of(name), group);
  } else if (!given.is_none()) {
    add(CollectiveOptions().group, given);
  }
}

void GraphGroups::add(const std::string& name, nb::handle group) {
  Group* own = by_name_[name] = &group_of(group);
  owners_.push_back(nb::borrow(group));
  const auto place = std::ranges::lower_bound(in_order_, own);
  if (place == in_order_.end() || *place != own) in_order_.insert(place, own);
}

void GraphGroups::in_turn_from(std::size_t first, const std::function<void()>& act) const {
  if (first == in_order_.size()) return act();
  in_order_[first]->in_turn([&] { in_turn_from(first + 1, act); });
}

GraphGroups::Communicators GraphGroups::communicators() const {
  Communicators all;
  for (const auto& [name, group] : by_name_) all[name] = &group->communicator_in_turn();
  return all;
}

}  // namespace plait::python
