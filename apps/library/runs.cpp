#include "apps/library/runs.hpp"

#include <fmt/format.h>

#include <utility>

#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

std::string describe(const Transfer& transfer) {
  return fmt::format("{} {} {} with tag {}", transfer.sends ? "send to" : "receive from",
                     transfer.peer == any_rank ? "any" : "rank",
                     transfer.peer == any_rank ? "rank" : fmt::to_string(transfer.peer),
                     transfer.tag);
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
      executable_.request_wake(obstacles);
    } else {
      member_.turn_wanted.store(true);  // An earlier call of the group is still on some stream.
    }
    return watchdog_.check(
        member_, &call_.signature, obstacles, [this] { return describe(call_.signature); }, now);
  } catch (...) {
    fail();
  }
}

void CollectiveRun::fail() {
  member_.fail(current_error_of(*member_.group));
  cancel();
  throw member_.failure();
}

Progress TransferRun::step() {
  try {
    if (member_.group->failed() && !started_) throw member_.group->cause();
    const Progress progress = std::exchange(started_, true) ? member_.messenger->step(batch_)
                                                            : member_.messenger->start(batch_);
    if (progress == Progress::done && !watchdog_.has_timed_out()) return progress;
    if (member_.group->failed()) throw member_.group->cause();
    return progress == Progress::done ? Progress::blocked : progress;
  } catch (...) {
    fail();
  }
}

TimePoint TransferRun::prepare_to_sleep(TimePoint now) {
  try {
    Obstacles obstacles;
    member_.messenger->request_wake(batch_, obstacles);
    const auto name = [this] {
      return batch_.size() == 1 ? describe(first_)
                                : fmt::format("a batch of {} sends and receives", batch_.size());
    };
    return watchdog_.check(member_, nullptr, obstacles, name, now);
  } catch (...) {
    fail();
  }
}

void TransferRun::fail() {
  member_.fail(current_error_of(*member_.group));
  member_.messenger->cancel();
  throw member_.failure();
}

}  // namespace plait
