#pragma once

#include "bus/actor.hpp"

namespace plait {

/// Has the actor answer `FindBestSplit`, `ProposeSplits` and `ScheduleSplit`.
void answer_split_requests(Context& context);

}  // namespace plait
