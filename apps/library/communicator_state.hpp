#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "apps/library/access.hpp"
#include "apps/library/startup/settings.hpp"
#include "bus/handles.hpp"
#include "interfaces/collective/executable_cache.hpp"
#include "interfaces/collective/marshalling.hpp"
#include "interfaces/stream/call_order.hpp"
#include "platform/os/fork.hpp"

namespace plait {

namespace detail {
struct ScanTable;
}  // namespace detail

/// One rank's side of a communicator. It can make calls once `join` has connected it.
class detail::CommunicatorState {
 public:
  CommunicatorState(const Runtime& runtime, const Settings& settings, int rank, int size);
  CommunicatorState(const CommunicatorState&) = delete;
  CommunicatorState& operator=(const CommunicatorState&) = delete;
  ~CommunicatorState();

  /// Once the dispatcher has the group. It is crowded if ranks outnumber their cores.
  void attach(std::shared_ptr<Messenger> messenger, bool is_crowded, bool uses_network);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool is_crowded() const { return is_crowded_; }
  [[nodiscard]] bool uses_network() const { return uses_network_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Runtime& runtime() const { return runtime_; }
  [[nodiscard]] Group& group() const { return *group_; }
  [[nodiscard]] Handle group_handle() const { return group_handle_; }
  [[nodiscard]] const std::shared_ptr<CallOrder>& order() const { return order_; }
  [[nodiscard]] std::string last_algorithm() const {
    return cache_.latest() != nullptr ? *cache_.latest()->algorithm : graph_algorithm_;
  }
  /// Of a graph that has just been compiled. It is the last algorithm until the next call.
  void note_graph_algorithm(std::string algorithm) {
    graph_algorithm_ = std::move(algorithm);
    cache_.forget_latest();
  }

  /// Runs or queues the call.
  [[gnu::always_inline]] Event submit(const CallKind& kind, Call& call, const CallOptions& how) {
    const std::uint64_t key = kind.key();  // Before any atomic store, so that it folds.
    CallOrder& order = *order_;
    const CallOrder::Caller caller(order);
    const Milliseconds timeout = timeout_of(how.timeout);
    const ExecutableCache::Entry* known = cache_.find(key, kind.bytes);
    const ExecutableCache::Entry& entry = known != nullptr ? *known : prepare(kind);
    if (how.stream != nullptr)
      return Access::event(order.enqueue(usable(*how.stream), entry.executable, call, timeout));
    order.run(*entry.executable, call, timeout);
    return {};
  }

  Event submit(std::span<Transfer> batch, const CallOptions& how);
  /// On no stream.
  Event start(const Transfer& transfer, std::optional<Milliseconds> timeout);

  /// What is sent to the transport manager after this comes after the report of a failure.
  void flush_reports() const;

  Birthplace birthplace;
  std::atomic<int> aborts = 0;

  /// Room for the counts and offsets that a `_v` call derives, `size()` of each.
  std::array<std::vector<std::size_t>, 4> block_arrays;
  /// The first scan makes it, and queued ones share it.
  std::shared_ptr<ScanTable> scan_table;

 private:
  [[nodiscard]] Milliseconds timeout_of(const std::optional<Milliseconds>& given) const {
    if (!given) return settings_.timeout;
    if (given->count() <= 0) refuse_timeout();
    return *given;
  }
  [[noreturn]] static void refuse_timeout();

  const ExecutableCache::Entry& prepare(const CallKind& kind);
  [[nodiscard]] WorkStream& usable(const Stream& stream) const;

  Runtime runtime_;
  std::shared_ptr<RuntimeCore> core_;
  Settings settings_;
  int rank_;
  int size_;
  bool is_attached_ = false;
  bool is_crowded_ = true;
  bool uses_network_ = false;
  std::shared_ptr<Group> group_;
  Handle group_handle_;
  std::shared_ptr<CallOrder> order_;
  ExecutableCache cache_;
  std::string graph_algorithm_;
};

inline detail::CommunicatorState& detail::Access::state(const Communicator& communicator) {
  if (!communicator.state_) refuse_moved_from("communicator");
  if (!communicator.state_->birthplace.is_here()) refuse_inherited("communicator");
  return *communicator.state_;
}

}  // namespace plait
