#include "platform/threads/lent_threads.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "plait/error.hpp"

namespace plait {

struct LentThreads::State {
  void serve() {
    std::unique_lock lock(mutex);
    if (borrower == std::this_thread::get_id()) ran_on_the_spot = true;
    if (is_closed || ran_on_the_spot || begun == borrowed) return;
    const int number = begun++;
    lock.unlock();
    work(number);
    lock.lock();
    ++ended;
    has_ended.notify_all();
  }

  std::function<void(int)> work;
  std::mutex mutex;
  std::condition_variable has_ended;
  std::thread::id borrower;  // While it is in the lender.
  bool ran_on_the_spot = false;
  bool is_closed = false;
  int borrowed = 0;
  int begun = 0;
  int ended = 0;
};

LentThreads::LentThreads(std::function<void(int)> work) : state_(std::make_shared<State>()) {
  state_->work = std::move(work);
}

void LentThreads::borrow(const Lender& lender) {
  std::unique_lock lock(state_->mutex);
  state_->borrower = std::this_thread::get_id();
  ++state_->borrowed;
  lock.unlock();
  lender([state = state_] { state->serve(); });
  lock.lock();
  state_->borrower = {};
  if (state_->ran_on_the_spot) {
    throw Error(ErrorKind::invalid_argument,
                "lend_thread called its function itself; hand it to another thread, and return");
  }
}

void LentThreads::close() {
  std::unique_lock lock(state_->mutex);
  state_->is_closed = true;
  state_->has_ended.wait(lock, [&] { return state_->ended == state_->begun; });
}

}  // namespace plait
