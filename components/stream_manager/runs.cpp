#include "components/stream_manager/runs.hpp"

#include <fmt/format.h>

#include <utility>

#include "interfaces/host/current_error.hpp"

namespace plait::streams {
namespace {

std::string describe(const Transfer& transfer) {
  const char* receiving = transfer.probing == Probing::no ? "receive from" : "probe of";
  return fmt::format("{} {} with {}", transfer.sends ? "send to" : receiving,
                     transfer.peer == any_rank ? "any rank" : fmt::format("rank {}", transfer.peer),
                     transfer.tag == any_tag ? "any tag" : fmt::format("tag {}", transfer.tag));
}

/// What the machine refused says nothing of where, and the other ranks will show the same text.
Error current_error_of(const Group& group) {
  const Error error = current_error();
  if (error.kind() != ErrorKind::system) return copy_of(error);
  return {error.kind(),
          fmt::format("on group \"{}\", rank {}: {}", group.name(), group.rank(), error.what())};
}

}  // namespace

TimePoint CollectiveRun::prepare_to_sleep(TimePoint now) {
  try {
    Obstacles obstacles;
    if (started_) {
      executable_->request_wake(obstacles);
    } else {
      state_.turn_wanted.store(true);  // An earlier call of the group is still on some stream.
    }
    return watchdog_.check(
        state_, &call_.signature, obstacles, [this] { return describe(call_.signature); }, now);
  } catch (...) {
    fail();
  }
}

void CollectiveRun::fail() {
  state_.fail(current_error_of(*state_.group));
  cancel();
  throw state_.failure();
}

Progress TransferRun::step() {
  try {
    if (state_.group->failed() && !started_) throw state_.group->cause();
    const Progress progress = std::exchange(started_, true) ? state_.messenger->step(batch_)
                                                            : state_.messenger->start(batch_);
    if (progress == Progress::done && !watchdog_.has_timed_out()) return progress;
    if (state_.group->failed()) throw state_.group->cause();
    return progress == Progress::done ? Progress::blocked : progress;
  } catch (...) {
    fail();
  }
}

TimePoint TransferRun::prepare_to_sleep(TimePoint now) {
  try {
    Obstacles obstacles;
    state_.messenger->request_wake(batch_, obstacles);
    const auto name = [this] {
      return batch_.size() == 1 ? describe(first_)
                                : fmt::format("a batch of {} sends and receives", batch_.size());
    };
    return watchdog_.check(state_, nullptr, obstacles, name, now);
  } catch (...) {
    fail();
  }
}

void TransferRun::fail() {
  state_.fail(current_error_of(*state_.group));
  state_.messenger->cancel();
  throw state_.failure();
}

}  // namespace plait::streams
