#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "components/stream_manager/queue_entry.hpp"
#include "components/stream_manager/runs.hpp"
#include "interfaces/collective/expert_call.hpp"
#include "interfaces/stream/work_stream.hpp"
#include "platform/threads/intrusive_queue.hpp"

namespace plait::streams {

class StartedTransfers;
class StreamQueue;
struct StreamCore;

/// One entry of a stream or of `StartedTransfers`, and what its events point to. Operations are
/// recycled, so that a repeat call allocates nothing.
class Operation final : public Completion, public QueueEntry, public TransferWatcher {
 public:
  using HostStep = std::function<bool()>;

  /// Its place among the `StartedTransfers`, whose lock guards all but the flag.
  struct Listing {
    std::uint64_t number = 0;
    int peer = 0;
    TimePoint deadline = never;
    std::atomic<bool> is_listed = false;
  };

  /// A marker, which does nothing, with one reference.
  static Operation& take(const std::shared_ptr<StreamCore>& stream);

  void add_reference() noexcept { references_.fetch_add(1, std::memory_order_relaxed); }
  Reference retain() noexcept override {
    add_reference();
    return Reference(this);
  }
  void release() noexcept override;

  // Before it is queued, one of these gives it something to do. They copy what they are shown.
  void await(Reference other);
  void run(std::shared_ptr<Work> work);
  void run(HostStep step);
  void run(std::shared_ptr<GroupState> state, std::shared_ptr<Executable> executable,
           const Call& call, Milliseconds timeout);
  /// With `is_next`, the batch begins here and now, so that it keeps its place among other
  /// streams'.
  void run(std::shared_ptr<GroupState> state, std::span<const Transfer> batch, Milliseconds timeout,
           bool is_next);

  [[nodiscard]] bool is_finished() const override { return finished_.load(); }
  void wait() override;
  [[nodiscard]] const SharedError& error() const override { return error_; }
  void on_completion(Callback callback) override;
  void set_timeout(Milliseconds timeout) override;
  /// The same, but it tells nobody. Returns the new deadline, or `never` if the old one holds.
  TimePoint limit(Milliseconds timeout);

  [[nodiscard]] const StreamHost* host() const override;
  /// What it does, for a trace. Only before it is queued.
  [[nodiscard]] std::string_view name() const;

  Operation* next_free = nullptr;
  Operation* next_noted = nullptr;
  Listing listing;

 private:
  struct SharedWork {
    std::shared_ptr<Work> work;
    bool has_begun = false;
    bool is_abandoned = false;
  };

  Progress step() override;
  Progress step_work(SharedWork& shared) const;
  [[nodiscard]] Error closing_error() const;
  TimePoint prepare_to_sleep(TimePoint now) override;
  void abandon(const Error& cause) noexcept override;
  void finish(const SharedError& error) noexcept override;
  void retire() noexcept override;
  void note_done() noexcept override;
  void run_callbacks() noexcept;

  std::shared_ptr<StreamCore> stream_;
  std::atomic<int> references_ = 0;

  std::variant<std::monostate, Reference, HostStep, SharedWork, CollectiveRun, TransferRun> task_;
  std::shared_ptr<GroupState> state_;
  std::shared_ptr<Executable> executable_;
  Call call_;
  std::vector<std::size_t> block_arrays_;
  std::unique_ptr<ExpertCall> experts_;
  std::vector<Transfer> batch_;
  bool counted_as_running_ = false;

  std::atomic<Milliseconds> late_timeout_ = forever;
  std::atomic<TimePoint> late_deadline_ = never;

  SharedError error_;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> watched_ = false;  // By a sleeper that does not run it.
  std::atomic<bool> has_callbacks_ = false;
  std::mutex callbacks_mutex_;
  std::vector<Callback> callbacks_;
};

/// What a stream and its operations share. A communicator has one too, with `started` for a
/// `queue`.
struct StreamCore {
  explicit StreamCore(Scheduler& threads) : scheduler(threads) {}
  ~StreamCore();

  std::shared_ptr<const StreamHost> host;
  Scheduler& scheduler;
  std::shared_ptr<StreamQueue> queue;
  std::shared_ptr<StartedTransfers> started;
  std::atomic<bool> is_closed = false;
  IntrusiveQueue<Operation, &Operation::next_free> free_operations;
};

}  // namespace plait::streams
