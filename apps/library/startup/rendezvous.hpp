#pragma once

#include <string>
#include <vector>

#include "apps/library/startup/vigil.hpp"
#include "interfaces/host/clock.hpp"
#include "plait/store.hpp"

namespace plait {

struct Seat {
  int rank = 0;
  int size = 1;
};

/// Gives every rank all ranks' cards, in a number of store operations that is linear in the ranks.
/// A store may be used again and again under one `name`. A timeout names the missing ranks.
/// `vigil` is for a store that does not itself report deaths, and may be null.
std::vector<std::string> swap_cards(Store& store, const std::string& name, Seat seat,
                                    const std::string& card, const Clock& clock, TimePoint deadline,
                                    Vigil* vigil);

/// What is left of the time until `deadline`, and at least `least`.
Milliseconds time_until(TimePoint deadline, TimePoint now, Milliseconds least = {});

}  // namespace plait
