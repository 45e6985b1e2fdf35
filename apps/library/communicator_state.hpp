#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "apps/library/access.hpp"
#include "apps/library/executable_cache.hpp"
#include "apps/library/runs.hpp"
#include "apps/library/startup/settings.hpp"
#include "platform/os/fork.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {

namespace detail {
struct StreamCore;
}  // namespace detail

/// What, beside the `Call`, decides which executable serves it.
struct CallKind {
  Collective collective;
  DataType type;
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  /// Of all blocks together; 0 where the ranks do not all know it.
  std::uint64_t bytes = 0;

  /// All but the bytes.
  [[nodiscard]] std::uint64_t key() const {
    return Signature::form_of(collective, type, op, root) |
           (in_place ? std::uint64_t{1} << 32U : 0);
  }
};

/// One rank's side of a communicator. It can make calls once `join` has connected it.
class detail::CommunicatorState {
 public:
  CommunicatorState(const Runtime& runtime, const Settings& settings, int rank, int size);
  CommunicatorState(const CommunicatorState&) = delete;
  CommunicatorState& operator=(const CommunicatorState&) = delete;
  ~CommunicatorState();

  /// Each rank has a core of its own.
  void allow_spinning() { spins_ = spins_with_own_core; }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool is_crowded() const { return spins_ == 0; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Runtime& runtime() const { return runtime_; }
  [[nodiscard]] Member& member() const { return *member_; }
  [[nodiscard]] std::string last_algorithm() const {
    return cache_.latest() != nullptr ? cache_.latest()->algorithm : "";
  }

  /// Numbers the call, and runs or queues it.
  Event submit(const CallKind& kind, Call& call, const CallOptions& how) {
    const InCollective inside(in_collective_);
    const Milliseconds timeout = timeout_of(how.timeout);
    const ExecutableCache::Entry& entry = entry_for(kind);
    if (how.stream != nullptr) return enqueue(entry.executable, call, *how.stream, timeout);
    Executable& executable = *entry.executable;
    give_number(call);
    CollectiveRun run(*member_, executable, call, timeout);
    drive(run, member_->scheduler, spins_);
    run.pass_turn(std::memory_order_release);
    return {};
  }

  Event submit(std::span<Transfer> batch, const CallOptions& how);
  /// On no stream.
  Event start(const Transfer& transfer, std::optional<Milliseconds> timeout);

  // For a graph's tasks, which keep their own executables and drive their own calls.
  [[nodiscard]] std::weak_ptr<CommunicatorState> watch() const { return self_; }
  [[nodiscard]] const std::shared_ptr<Member>& shared_member() const { return member_; }
  /// Replaces `entry` unless it serves this kind.
  void refresh(const CallKind& kind, ExecutableCache::Entry& entry) {
    if (!entry.executable || !entry.serves(kind.key(), kind.bytes)) entry = entry_for(kind);
  }
  void give_number(Call& call) {
    call.signature.number = ++calls_;
    member_->group->calls().record(call.signature);
  }

  Birthplace birthplace;

  /// Room for the counts and offsets that a `_v` call derives, `size()` of each.
  std::array<std::vector<std::size_t>, 4> block_arrays;

 private:
  /// Tells the destructor that a thread is inside. One thread at a time makes collective calls, so
  /// two plain stores do.
  class InCollective {
   public:
    explicit InCollective(std::atomic<bool>& flag) : flag_(flag) {
      flag_.store(true, std::memory_order_relaxed);
    }
    InCollective(const InCollective&) = delete;
    InCollective& operator=(const InCollective&) = delete;
    ~InCollective() { flag_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool>& flag_;
  };

  void end_pending_calls();

  [[nodiscard]] Milliseconds timeout_of(const std::optional<Milliseconds>& given) const {
    if (!given) return settings_.timeout;
    if (given->count() <= 0) refuse_timeout();
    return *given;
  }
  [[noreturn]] static void refuse_timeout();

  const ExecutableCache::Entry& entry_for(const CallKind& kind) {
    const ExecutableCache::Entry* entry = cache_.find(kind.key(), kind.bytes);
    return entry != nullptr ? *entry : prepare(kind);
  }
  const ExecutableCache::Entry& prepare(const CallKind& kind);
  Event enqueue(const std::shared_ptr<Executable>& executable, Call& call, Stream& stream,
                Milliseconds timeout);

  Runtime runtime_;
  std::shared_ptr<RuntimeCore> core_;
  Settings settings_;
  int rank_;
  int size_;
  int spins_ = 0;
  std::uint32_t calls_ = 0;
  std::atomic<bool> in_collective_ = false;
  std::shared_ptr<Member> member_;
  ExecutableCache cache_;
  std::shared_ptr<StreamCore> transfers_;
  std::shared_ptr<CommunicatorState> self_{this, [](CommunicatorState* /*unowned*/) {}};
};

inline detail::CommunicatorState& detail::Access::state(const Communicator& communicator) {
  if (!communicator.state_) refuse_moved_from("communicator");
  if (!communicator.state_->birthplace.is_here()) refuse_inherited("communicator");
  return *communicator.state_;
}

}  // namespace plait
