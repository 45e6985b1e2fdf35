#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <utility>

#include "components/stream_manager/operation.hpp"
#include "platform/threads/intrusive_queue.hpp"
#include "platform/threads/waiting.hpp"

namespace plait::streams {

/// A communicator's sends and receives that are on no stream, and end in any order. Thread-safe.
///
/// Whoever takes an operation off the *list* ends it: this job, or a caller that waits for it. The
/// job never goes through the list. The messenger says which operations are done, and a step of any
/// one moves all on. For timeouts and lost peers it is enough to watch the earliest deadline, and
/// the oldest operation with each peer.
class StartedTransfers final : public Job {
 public:
  using Job::Job;

  /// `core` is the one whose `started` this is.
  Completion::Reference start(const std::shared_ptr<StreamCore>& core,
                              std::shared_ptr<GroupState> state, Transfer transfer,
                              Milliseconds timeout);

  /// From the messenger: takes no lock.
  void note_done(Operation& operation) noexcept;
  void note_deadline(Operation& operation, TimePoint deadline);

  /// Runs the operation to its end on this thread, unless another thread is ending it.
  bool try_to_run(Operation& operation);

  /// Only if the group has failed, or nothing is pending.
  void end_all() noexcept;

 private:
  class Driver;

  Progress step() noexcept override;
  Progress advance() noexcept;

  // These need the lock.
  void list(Operation& operation, int peer);
  bool unlist(Operation& operation) noexcept;
  void bring_forward(Operation& operation, TimePoint deadline);
  TimePoint prepare_to_sleep(TimePoint now) noexcept;

  std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource memory_;
  std::pmr::map<std::pair<int, std::uint64_t>, Operation*> by_peer_{&memory_};
  std::pmr::map<std::pair<TimePoint, std::uint64_t>, Operation*> by_deadline_{&memory_};
  std::uint64_t started_ = 0;
  /// Those that may be done, each with a reference. Popping needs the lock.
  IntrusiveQueue<Operation, &Operation::next_noted> noted_;

  // Only the job's own steps touch these.
  Patience patience_;
  bool resting_ = false;
};

}  // namespace plait::streams
