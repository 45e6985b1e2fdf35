#pragma once

namespace plait {

/// Takes part in each fork of this process, on the forking thread, while a `ForkSubscription`
/// lives.
class ForkObserver {
 public:
  virtual ~ForkObserver() = default;

  virtual void before_fork() noexcept = 0;
  /// Also if the fork has failed.
  virtual void after_fork_in_parent() noexcept = 0;
  virtual void after_fork_in_child() noexcept = 0;
};

/// Neither made nor destroyed under a lock that the observer takes.
class ForkSubscription {
 public:
  explicit ForkSubscription(ForkObserver& observer);
  ForkSubscription(const ForkSubscription&) = delete;
  ForkSubscription& operator=(const ForkSubscription&) = delete;
  ~ForkSubscription();

 private:
  ForkObserver& observer_;
};

}  // namespace plait
