#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace plait::pytorch {

/// Where work is completed: messages are copied back, futures run their callbacks, and tensors are
/// dropped. All of that may take long or need the GIL, so none of it runs on a device thread.
///
/// Tasks run one at a time, in order, so that callbacks which call collectives do so in the same
/// order on every rank. But a callback may also wait for a later task, and so none waits for ever:
/// one that is `urgent` gets another thread at once, and any other after a while.
class CallbackThreads {
 public:
  /// This process's own. A forked child gets new ones.
  static std::shared_ptr<CallbackThreads> of_this_process();

  /// Whether the caller is inside a task.
  static bool is_current_thread();

  void post(std::function<void()> task, bool urgent);

  /// Runs what has been posted, and ends the threads. Later tasks start new ones.
  void drain();

 private:
  using Clock = std::chrono::steady_clock;
  using Tasks = std::deque<std::function<void()>>;

  [[nodiscard]] bool has_tasks() const { return !tasks_.empty() || !urgent_tasks_.empty(); }
  void serve();
  void keep_a_thread_free();

  std::mutex mutex_;
  std::condition_variable changed_;
  Tasks tasks_;
  Tasks urgent_tasks_;
  std::vector<std::thread> threads_;
  std::size_t busy_ = 0;
  std::size_t free_ = 0;
  Clock::time_point latest_start_;
  bool draining_ = false;
};

}  // namespace plait::pytorch
