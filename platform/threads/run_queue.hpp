#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "interfaces/host/scheduler.hpp"
#include "platform/threads/intrusive_queue.hpp"

namespace plait {

/// The jobs that want a step. Pushing takes no lock; only the threads that pop share one.
class RunQueue {
 public:
  ~RunQueue() { clear(); }

  void push(std::shared_ptr<Job> job) {
    Job& node = *job;
    node.self_ = std::move(job);
    queue_.push(node);
    size_.fetch_add(1);
  }

  std::shared_ptr<Job> pop() {
    if (size() <= 0) return nullptr;
    const std::scoped_lock lock(pop_mutex_);
    Job* job = queue_.pop();
    if (job == nullptr) return nullptr;
    size_.fetch_sub(1);
    return std::move(job->self_);
  }

  /// Trails a push for a moment, and may then be negative.
  [[nodiscard]] int size() const { return size_.load(); }

  void clear() {
    while (pop()) {
    }
  }

 private:
  IntrusiveQueue<Job, &Job::next_> queue_;
  std::atomic<int> size_ = 0;
  std::mutex pop_mutex_;
};

}  // namespace plait
