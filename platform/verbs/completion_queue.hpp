#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <span>

#include "interfaces/host/network.hpp"
#include "interfaces/host/scheduler.hpp"
#include "platform/verbs/adapter.hpp"

namespace plait::verbs {

/// A completion queue whose events ring the doorbell. A message that its sender marked as solicited
/// always rings; any other completion rings only after `request_wake`. One thread at a time uses
/// it.
class CompletionQueue {
 public:
  CompletionQueue(const Adapter& adapter, int capacity, Network& network, Scheduler& scheduler);
  CompletionQueue(const CompletionQueue&) = delete;
  CompletionQueue& operator=(const CompletionQueue&) = delete;
  ~CompletionQueue();

  [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

  /// Takes the oldest completions, as many as fit in `room`.
  std::span<const ibv_wc> poll(std::span<ibv_wc> room);

  /// For the next completion that is added, not for those already there: so poll after this.
  void request_wake();

 private:
  /// Shared with the handler, which may be under way on a device thread as the queue is destroyed.
  struct Guard {
    std::mutex mutex;
    bool alive = true;
  };

  void listen();
  void take_events();

  Scheduler& scheduler_;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> queue_;
  std::unique_ptr<Readiness> readiness_;
  std::shared_ptr<Guard> guard_ = std::make_shared<Guard>();
  std::exception_ptr handler_failure_;
};

}  // namespace plait::verbs
