#include "tests/cuda/stand_in/engine.hpp"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <csignal>
#include <random>
#include <set>
#include <thread>

#include "tests/cuda/stand_in/calls.hpp"

namespace plait::stand_in {
namespace {

class Engine {
 public:
  Engine() {
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::sigdelset(&all, SIGSEGV);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    for (Worker& worker : workers_) std::thread([this, &worker] { work_as(worker); }).detach();
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void add(const Ticket& work) {
    unfinished_.insert(work);
    if (work->unmet == 0) make_ready(work);
  }
  void await(const Ticket& work) {
    ended_.wait(driver_mutex(), [&] { return is_done(work); });
  }
  void await_all() {
    for (const Ticket& work : std::set(unfinished_)) await(work);
  }

 private:
  struct Worker {
    std::vector<Ticket> ready;
    std::condition_variable_any woken;
  };

  void make_ready(const Ticket& work) {
    Worker& worker = workers_[work->step.is_for_host ? 1 : 0];
    worker.ready.push_back(work);
    worker.woken.notify_one();
  }

  [[noreturn]] void work_as(Worker& worker) {
    forbid_calls_on_this_thread();
    std::unique_lock lock(driver_mutex());
    while (true) {
      if (worker.ready.empty()) {
        worker.woken.wait(lock, [&] { return !worker.ready.empty(); });
        const std::chrono::microseconds delay(random_() % (most_delay_ + 1));
        lock.unlock();
        std::this_thread::sleep_for(delay);
        lock.lock();
      }
      // Mostly the newest, so that one stream gets far ahead of another.
      if (random_() % 4 == 0)
        std::swap(worker.ready[random_() % worker.ready.size()], worker.ready.back());
      const Ticket work = std::move(worker.ready.back());
      worker.ready.pop_back();
      run(std::move(work->step), lock);
      finish(work);
    }
  }

  void run(Step step, std::unique_lock<std::mutex>& lock) {
    // After a fault, CUDA calls no more host functions either.
    if (!step.run || has_faulted_) return;
    lock.unlock();
    try {
      step.run();
      step = {};
      lock.lock();
    } catch (const Refusal& refusal) {
      lock.lock();
      has_faulted_ = true;
      spoil_contexts(refusal);
    }
  }

  void finish(const Ticket& work) {
    work->is_done = true;
    work->end = std::chrono::steady_clock::now();
    for (const Ticket& follower : work->followers) {
      if (--follower->unmet == 0) make_ready(follower);
    }
    work->followers.clear();
    unfinished_.erase(work);
    ended_.notify_all();
  }

  const long long most_delay_ = knob("DELAY_US", 300);
  std::minstd_rand random_{static_cast<unsigned>(knob("SEED", 1))};
  std::array<Worker, 2> workers_;
  std::set<Ticket> unfinished_;
  std::condition_variable_any ended_;
  bool has_faulted_ = false;
};

}  // namespace

Ticket submit(Step step, const std::vector<Ticket>& earlier) {
  auto work = std::make_shared<Work>(Work{std::move(step)});
  for (const Ticket& other : earlier) {
    if (is_done(other)) continue;
    other->followers.push_back(work);
    ++work->unmet;
  }
  lasting<Engine>().add(work);
  return work;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the caller's may change meanwhile.
void await(Ticket ticket) {
  lasting<Engine>().await(ticket);
  require_unspoiled();
}

void await_all() {
  lasting<Engine>().await_all();
  require_unspoiled();
}

}  // namespace plait::stand_in
