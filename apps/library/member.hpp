#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "interfaces/collective/executable.hpp"
#include "interfaces/collective/group.hpp"

namespace plait {

class Bus;

/// What the calls of one communicator share. Calls that are still queued keep it alive.
struct Member {
  std::shared_ptr<Bus> bus;
  Scheduler& scheduler;
  std::shared_ptr<Group> group;
  std::uint64_t group_handle = 0;
  std::shared_ptr<Messenger> messenger = {};
  /// Whether the host wants the calling thread's wait to end. Throws if nothing else could end it.
  std::function<bool()> is_interrupted = [] { return false; };
  /// If set, it is called before a call throws the group's failure.
  std::function<void()> on_failure = {};

  /// The number of the collective that may run now. A `CollectiveRun` waits for it, and passes it
  /// on.
  std::atomic<std::uint32_t> turn = 1;
  std::atomic<bool> turn_wanted = false;
  /// Calls on streams that have not ended, and the collectives among them that are using the links.
  std::atomic<int> queued = 0;
  std::atomic<int> running = 0;
  /// Blocking sends and receives, and graphs' tasks, that are under way.
  std::atomic<int> callers = 0;

  std::atomic<int> aborts = 0;

  /// Fails the group on every rank, unless it has failed already.
  void fail(const Error& cause) noexcept;
  void report_stall(const Signature& signature) const;
  /// Has the group fail soon, with `complaint` and who is late, or else with `suspicion`.
  void report_timeout(std::uint32_t call_number, const std::string& complaint,
                      const std::string& suspicion) const;

  /// What a call throws once the group has failed: the cause, and this rank's last calls.
  [[nodiscard]] Error failure() const;
};

}  // namespace plait
