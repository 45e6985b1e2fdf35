#pragma once

#include <string>
#include <vector>

#include "components/transport_manager/rendezvous/death_watch.hpp"
#include "interfaces/collective/rendezvous.hpp"
#include "plait/store.hpp"

namespace plait {

/// Gives every rank all ranks' cards, in a number of store operations that is linear in the ranks.
/// A store may be used again and again under one `name`. A timeout names the missing ranks.
/// `deaths` is for a store that does not itself report them, and may be null.
std::vector<std::string> swap_cards(Store& store, const std::string& name, Seat seat,
                                    const std::string& card, const Clock& clock, TimePoint deadline,
                                    DeathWatch* deaths);

}  // namespace plait
