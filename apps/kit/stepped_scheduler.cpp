#include "apps/kit/stepped_scheduler.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <stdexcept>

#include "interfaces/host/descriptor.hpp"
#include "platform/os/vital_sign.hpp"
#include "platform/threads/resting_jobs.hpp"
#include "platform/threads/run_queue.hpp"

namespace plait::kit {

struct SteppedScheduler::State {
  Descriptor doorbell{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  RestingJobs resting;
  VitalSign vital_sign;
  RunQueue queue;
};

SteppedScheduler::SteppedScheduler() : state_(std::make_unique<State>()) {
  state_->vital_sign.hold();
}

SteppedScheduler::~SteppedScheduler() {
  clear();
  state_->vital_sign.let_go();
}

std::optional<Progress> SteppedScheduler::step_one_job() {
  eventfd_t writes = 0;
  if (state_->queue.size() == 0 && ::eventfd_read(doorbell(), &writes) == 0) ring();
  state_->resting.wake_due(now_);
  std::shared_ptr<Job> job = state_->queue.pop();
  if (!job) return std::nullopt;
  Progress progress{};
  if (job->run(progress)) state_->queue.push(std::move(job));
  return progress;
}

void SteppedScheduler::run() {
  constexpr int most_steps = 1'000'000;
  int blocked_in_a_row = 0;
  for (int steps = 0; steps < most_steps; ++steps) {
    const std::optional<Progress> progress = step_one_job();
    blocked_in_a_row = progress == Progress::blocked ? blocked_in_a_row + 1 : 0;
    if (!progress || blocked_in_a_row > state_->queue.size()) return;
  }
  throw std::logic_error("the jobs never come to rest");
}

void SteppedScheduler::advance(Milliseconds time) {
  const TimePoint end = later(now_, time);
  for (run(); now_ < end; run()) now_ = std::min(end, state_->resting.wake_due(now_));
}

void SteppedScheduler::sleep(TimePoint deadline, std::uint32_t rings) {
  run();
  if (rings != this->rings()) return;
  const TimePoint next = std::min(deadline, state_->resting.wake_due(now_));
  if (next == never) throw std::logic_error("nothing will ever end this sleep");
  now_ = std::max(now_, next);
}

void SteppedScheduler::clear() {
  state_->resting.clear();
  state_->queue.clear();
}

void SteppedScheduler::enqueue(std::shared_ptr<Job> job) { state_->queue.push(std::move(job)); }

void SteppedScheduler::wake_later(Job& job, TimePoint deadline,
                                  std::optional<std::uint32_t> rings) {
  state_->resting.wake_later(job, deadline, rings);
}

void SteppedScheduler::ring() { state_->resting.ring(); }
std::uint32_t SteppedScheduler::rings() const { return state_->resting.rings().load(); }
int SteppedScheduler::doorbell() const { return state_->doorbell.get(); }
int SteppedScheduler::vital_sign() const { return state_->vital_sign.file(); }

}  // namespace plait::kit
