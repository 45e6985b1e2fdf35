#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "interfaces/collective/call_log.hpp"
#include "interfaces/collective/link.hpp"
#include "interfaces/host/scheduler.hpp"
#include "plait/error.hpp"

namespace plait {

/// What running calls need to know of their communicator without asking over the bus: its links,
/// who has left, and whether it has failed. The transport manager fills it in. Each fact is set
/// once, rings the doorbell, and may be read from any thread.
class Group {
 public:
  Group(std::string name, int rank, int size, Scheduler& scheduler);
  ~Group();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(peers_.size()); }

  /// Null until the link is open. From then on it lives as long as the group.
  [[nodiscard]] Link* link(Lane lane, int peer) const {
    return peers_[peer].links[static_cast<std::size_t>(lane)].load(std::memory_order_acquire);
  }
  void add_link(Lane lane, int peer, std::unique_ptr<Link> link);
  /// How many links of the lane are open; a cheap way to notice a new one.
  [[nodiscard]] int link_count(Lane lane) const {
    return link_counts_[static_cast<std::size_t>(lane)].load(std::memory_order_acquire);
  }

  /// Whether the peer is known to be gone, so that no further link to it will open.
  [[nodiscard]] bool has_left(int peer) const {
    return peers_[peer].left.load(std::memory_order_acquire);
  }
  void mark_left(int peer);

  [[nodiscard]] bool failed() const { return failed_.load(); }
  /// The first cause stays. Returns whether this was it.
  bool fail(const Error& cause);
  /// The same, for a rank that leaves with nothing pending that all the others count on.
  void fail_alone(const Error& cause) {
    if (fail(cause)) fails_alone_.store(true);
  }
  [[nodiscard]] bool fails_alone() const { return fails_alone_.load(); }
  /// Only once `failed`.
  [[nodiscard]] Error cause() const;

  /// The number of the latest collective that has begun to run. The log also has those still
  /// queued.
  [[nodiscard]] std::uint32_t begun() const { return begun_.load(std::memory_order_relaxed); }
  void note_begun(std::uint32_t number) { begun_.store(number, std::memory_order_relaxed); }

  /// A call that sleeps says, several times a second, whom it waits for.
  void note_awaited(int peer, TimePoint now);
  /// That rank, or nothing if no call is asleep.
  [[nodiscard]] std::optional<int> awaited(TimePoint now) const;

  [[nodiscard]] CallLog& calls() const { return *calls_; }
  /// Before the first call. It lets the log be where other processes can read it.
  void log_calls_in(std::shared_ptr<CallLog> calls) { calls_ = std::move(calls); }

 private:
  struct Peer {
    std::array<std::atomic<Link*>, lane_count> links{};
    std::atomic<bool> left = false;
  };

  std::atomic<bool> failed_ = false;
  std::atomic<bool> fails_alone_ = false;
  std::atomic<std::uint32_t> begun_ = 0;
  int rank_;
  std::shared_ptr<CallLog> calls_ = std::make_shared<CallLog>();
  std::vector<Peer> peers_;
  std::array<std::atomic<int>, lane_count> link_counts_{};
  std::atomic<int> awaited_ = 0;
  std::atomic<TimePoint> awaited_until_ = TimePoint::min();
  std::string name_;
  Scheduler& scheduler_;
  mutable std::mutex cause_mutex_;
  std::optional<Error> cause_;
};

}  // namespace plait
