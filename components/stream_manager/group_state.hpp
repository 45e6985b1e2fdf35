#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "bus/handles.hpp"
#include "bus/payload.hpp"
#include "interfaces/collective/executable.hpp"
#include "interfaces/collective/group.hpp"
#include "interfaces/stream/host.hpp"

namespace plait::streams {

/// What the calls of one communicator share. Calls that are still pending keep it alive.
struct GroupState {
  std::shared_ptr<const StreamHost> host;
  Scheduler& scheduler;
  std::shared_ptr<Group> group;
  Handle group_handle = 0;
  /// From any thread: has the actor send a request to the transport manager.
  std::function<void(const Payload&)> report;
  /// If set, it is called before a call throws the group's failure.
  std::function<void()> on_failure = {};
  std::shared_ptr<Messenger> messenger = {};

  /// The number of the latest collective. One thread at a time gives them.
  std::uint32_t calls = 0;
  /// The number of the collective that may run now. A `CollectiveRun` waits for it, and passes it
  /// on.
  std::atomic<std::uint32_t> turn = 1;
  std::atomic<bool> turn_wanted = false;
  /// Queued and stepped calls that have not ended.
  std::atomic<int> pending = 0;
  /// Collectives on streams that are using the links.
  std::atomic<int> running = 0;
  /// Calls under way that a thread of the host steps, apart from a blocking collective.
  std::atomic<int> callers = 0;
  std::atomic<bool> is_closed = false;

  void give_number(Signature& signature) {
    signature.number = ++calls;
    group->calls().record(signature);
  }

  /// After a turn has been passed on: whether a call sleeps that may be waiting for it.
  bool take_wish_for_turn() { return turn_wanted.load() && turn_wanted.exchange(false); }

  /// These two are `CallOrder`'s.
  void fail(const Error& cause) const noexcept;
  [[nodiscard]] Error failure() const;

  void report_stall(const Signature& signature) const;
  /// Has the group fail soon, with `complaint` and who is late, or else with `suspicion`.
  void report_timeout(std::uint32_t call_number, const std::string& complaint,
                      const std::string& suspicion) const;
};

}  // namespace plait::streams
