#include "apps/python/c10d/callback_threads.hpp"

#include <pthread.h>
#include <unistd.h>

#include <map>
#include <utility>

namespace plait::pytorch {
namespace {

constexpr std::chrono::milliseconds patience{100};

thread_local bool inside_task = false;

}  // namespace

// They are never destroyed, since a child cannot join its parent's threads. Callers hold the GIL.
std::shared_ptr<CallbackThreads> CallbackThreads::of_this_process() {
  static auto& by_process = *new std::map<pid_t, std::shared_ptr<CallbackThreads>>;
  std::shared_ptr<CallbackThreads>& own = by_process[::getpid()];
  if (!own) own = std::make_shared<CallbackThreads>();
  return own;
}

bool CallbackThreads::is_current_thread() { return inside_task; }

void CallbackThreads::post(std::function<void()> task, bool urgent) {
  const std::scoped_lock lock(mutex_);
  (urgent ? urgent_tasks_ : tasks_).push_back(std::move(task));
  keep_a_thread_free();
}

void CallbackThreads::keep_a_thread_free() {
  if (!has_tasks()) return;
  if (free_ > 0) {
    changed_.notify_one();
    return;
  }
  threads_.emplace_back([this] { serve(); });
  ++free_;
}

void CallbackThreads::serve() {
  ::pthread_setname_np(::pthread_self(), "plait-callback");
  inside_task = true;
  std::unique_lock lock(mutex_);
  while (has_tasks() || !draining_) {
    const bool may_start = busy_ == 0 || Clock::now() >= latest_start_ + patience;
    Tasks& next = may_start && !tasks_.empty() ? tasks_ : urgent_tasks_;
    if (!has_tasks()) {
      changed_.wait(lock);
    } else if (next.empty()) {
      changed_.wait_until(lock, latest_start_ + patience);
    } else {
      std::function<void()> task = std::move(next.front());
      next.pop_front();
      latest_start_ = Clock::now();
      ++busy_;
      --free_;
      keep_a_thread_free();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      ++free_;
      --busy_;
    }
  }
  --free_;
  changed_.notify_all();
}

void CallbackThreads::drain() {
  std::unique_lock lock(mutex_);
  draining_ = true;
  changed_.notify_all();
  while (!threads_.empty()) {
    std::vector<std::thread> threads = std::exchange(threads_, {});
    lock.unlock();
    for (std::thread& thread : threads) thread.join();
    lock.lock();
  }
  draining_ = false;
}

}  // namespace plait::pytorch
