#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "interfaces/host/scheduler.hpp"

namespace plait {

/// The doorbell's count, and the jobs that wait for it or for a time. Thread-safe.
class RestingJobs {
 public:
  RestingJobs() { entries_.reserve(64); }

  /// As `Scheduler::wake_later`.
  void wake_later(Job& job, TimePoint deadline, std::optional<std::uint32_t> rings);
  void ring();
  [[nodiscard]] const std::atomic<std::uint32_t>& rings() const { return rings_; }

  /// Wakes the jobs whose time has come, and returns when the next one's will.
  TimePoint wake_due(TimePoint now);

  void clear();

 private:
  struct Entry {
    std::shared_ptr<Job> job;
    TimePoint deadline;
    bool hears_rings;
  };

  std::atomic<std::uint32_t> rings_ = 0;
  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace plait
