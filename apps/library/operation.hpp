#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "apps/library/runs.hpp"
#include "interfaces/host/work_queue.hpp"
#include "platform/threads/intrusive_queue.hpp"

namespace plait {
class RuntimeCore;
}

namespace plait::detail {

class StartedTransfers;
struct StreamCore;

/// One entry of a stream or of `StartedTransfers`, and what its events point to. Operations are
/// recycled, so that a repeat call allocates nothing.
class Operation final : public Work, public TransferWatcher {
 public:
  using Callback = std::function<void(std::exception_ptr)>;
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

  void retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void release();

  // Before it is queued, one of these gives it something to do. They copy what they are shown.
  void await(Event event);
  void run(HostStep step);
  void run(std::shared_ptr<Member> member, std::shared_ptr<Executable> executable, const Call& call,
           Milliseconds timeout);
  /// With `is_next`, the batch begins here and now, so that it keeps its place among other
  /// streams'.
  void run(std::shared_ptr<Member> member, std::span<const Transfer> batch, Milliseconds timeout,
           bool is_next);

  [[nodiscard]] bool is_finished() const { return finished_.load(); }
  /// Serves its stream until it is finished.
  void wait();
  /// Once finished.
  void throw_error() const;
  void on_completion(Callback callback);
  void set_timeout(Milliseconds timeout);
  /// The same, but it tells nobody. Returns the new deadline, or `never` if the old one holds.
  TimePoint limit(Milliseconds timeout);

  [[nodiscard]] const RuntimeCore* runtime() const;
  /// What it does, for a trace. Only before it is queued.
  [[nodiscard]] std::string_view name() const;

  Operation* next_free = nullptr;
  Operation* next_noted = nullptr;
  Listing listing;

 private:
  Progress step() override;
  TimePoint prepare_to_sleep(TimePoint now) override;
  void abandon(const Error& cause) noexcept override;
  void finish(const SharedError& error) noexcept override;
  void retire() noexcept override;
  void note_done() noexcept override;
  void run_callbacks() noexcept;

  std::shared_ptr<StreamCore> stream_;
  std::atomic<int> references_ = 0;

  std::variant<std::monostate, Event, HostStep, CollectiveRun, TransferRun> task_;
  std::shared_ptr<Member> member_;
  std::shared_ptr<Executable> executable_;
  Call call_;
  std::vector<std::size_t> block_arrays_;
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
  ~StreamCore();

  std::shared_ptr<RuntimeCore> runtime;
  std::shared_ptr<WorkQueue> queue;
  std::shared_ptr<StartedTransfers> started;
  std::atomic<bool> destroyed = false;
  IntrusiveQueue<Operation, &Operation::next_free> free_operations;
};

}  // namespace plait::detail
