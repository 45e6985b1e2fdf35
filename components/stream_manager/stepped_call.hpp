#pragma once

#include <memory>

#include "components/stream_manager/group_state.hpp"
#include "interfaces/stream/call_order.hpp"

namespace plait::streams {

std::unique_ptr<SteppedCall> stepped_call_of(std::shared_ptr<GroupState> state,
                                             Milliseconds timeout);

}  // namespace plait::streams
