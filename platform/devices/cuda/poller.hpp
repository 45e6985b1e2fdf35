#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "interfaces/host/resumable.hpp"

namespace plait::cuda {

/// A thread that polls the card for those who sleep. A callback on the stream would hold that up,
/// and never come once the context has failed. Thread-safe.
class Poller {
 public:
  class Client {
   public:
    /// It is called now and then, until it is done.
    virtual Progress look() noexcept = 0;

   protected:
    ~Client() = default;
  };

  Poller() = default;
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller();

  /// The caller of these holds no lock that `look` takes.
  void add(Client& client);
  void remove(Client& client) noexcept;

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Client*> clients_;
  std::chrono::microseconds pause_{};
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace plait::cuda
