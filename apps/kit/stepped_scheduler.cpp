#include "apps/kit/stepped_scheduler.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <stdexcept>

namespace plait::kit {

SteppedScheduler::SteppedScheduler() : doorbell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  vital_sign_.hold();
}

std::optional<Progress> SteppedScheduler::step_one_job() {
  eventfd_t writes = 0;
  if (queue_.size() == 0 && ::eventfd_read(doorbell(), &writes) == 0) ring();
  resting_.wake_due(now_);
  std::shared_ptr<Job> job = queue_.pop();
  if (!job) return std::nullopt;
  Progress progress{};
  if (job->run(progress)) queue_.push(std::move(job));
  return progress;
}

void SteppedScheduler::run() {
  constexpr int most_steps = 1'000'000;
  int blocked_in_a_row = 0;
  for (int steps = 0; steps < most_steps; ++steps) {
    const std::optional<Progress> progress = step_one_job();
    blocked_in_a_row = progress == Progress::blocked ? blocked_in_a_row + 1 : 0;
    if (!progress || blocked_in_a_row > queue_.size()) return;
  }
  throw std::logic_error("the jobs never come to rest");
}

void SteppedScheduler::advance(Milliseconds time) {
  const TimePoint end = later(now_, time);
  for (run(); now_ < end; run()) now_ = std::min(end, resting_.wake_due(now_));
}

void SteppedScheduler::sleep(TimePoint deadline, std::uint32_t rings) {
  run();
  if (rings != this->rings()) return;
  const TimePoint next = std::min(deadline, resting_.wake_due(now_));
  if (next == never) throw std::logic_error("nothing will ever end this sleep");
  now_ = std::max(now_, next);
}

void SteppedScheduler::clear() {
  resting_.clear();
  queue_.clear();
}

}  // namespace plait::kit
