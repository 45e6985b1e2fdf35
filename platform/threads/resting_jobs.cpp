#include "platform/threads/resting_jobs.hpp"

#include <algorithm>

namespace plait {

// A job may die under the lock here, so a job's destructor must not call the scheduler.

void RestingJobs::wake_later(Job& job, TimePoint deadline, std::optional<std::uint32_t> rings) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.job.get() == &job; });
  if (rings && *rings != rings_.load()) {
    job.wake();
  } else if (rings || deadline != never) {
    entries_.push_back({job.shared_from_this(), deadline, rings.has_value()});
  }
}

void RestingJobs::ring() {
  const std::scoped_lock lock(mutex_);
  rings_.fetch_add(1);
  std::erase_if(entries_, [](const Entry& entry) {
    if (entry.hears_rings) entry.job->wake();
    return entry.hears_rings;
  });
}

TimePoint RestingJobs::wake_due(TimePoint now) {
  const std::scoped_lock lock(mutex_);
  TimePoint next = never;
  std::erase_if(entries_, [&](const Entry& entry) {
    const bool due = entry.deadline <= now;
    if (due) {
      entry.job->wake();
    } else {
      next = std::min(next, entry.deadline);
    }
    return due;
  });
  return next;
}

void RestingJobs::clear() {
  std::vector<Entry> entries;
  const std::scoped_lock lock(mutex_);
  entries.swap(entries_);
}

}  // namespace plait
