#pragma once

#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <optional>

#include "components/dispatcher/matching.hpp"
#include "components/dispatcher/message_lane.hpp"
#include "interfaces/collective/executable.hpp"
#include "interfaces/collective/group.hpp"

namespace plait {

/// A group's messenger: it matches receives to messages, by source and tag, oldest first.
///
/// Any batch's step moves all batches on. As a job it also takes in messages while no call is under
/// way, whenever the doorbell rings, so that small sends do not wait for their receiver's next
/// call.
class PostOffice final : public Messenger, public Job, private MessageLane::Matcher {
 public:
  /// `request_link` is called once for each peer, from any thread.
  PostOffice(std::shared_ptr<Group> group, std::size_t frame_bytes, Scheduler& scheduler,
             Devices& devices, std::function<void(int peer)> request_link);

  Progress start(std::span<Transfer> batch) override;
  Progress step(std::span<Transfer> batch) override;
  void request_wake(std::span<Transfer> batch, Obstacles& obstacles) override;
  void cancel() noexcept override;

 private:
  Progress step() noexcept override;
  Progress advance(std::span<Transfer> batch);
  /// Moves every lane on, and says whether anything happened.
  bool pump();
  void find_links();
  bool all_peers_are_gone();
  MessageLane& lane_to(int peer);
  void post(Transfer& receive);
  void post_probe(Transfer& probe);
  void arrived(const Envelope& envelope, const std::byte* data) override;
  void deliver(const Envelope& envelope, const std::byte* data, Transfer& receive);
  void make_room(const Envelope& envelope, Transfer& receive);

  std::shared_ptr<Group> group_;
  std::size_t frame_bytes_;
  std::function<void(int)> request_link_;

  std::mutex mutex_;
  // So that steady traffic allocates nothing. A pool searches its chunks, so only the one whose
  // size is bounded by credit has small ones.
  std::pmr::unsynchronized_pool_resource memory_;
  std::pmr::unsynchronized_pool_resource memory_for_data_;
  std::map<int, MessageLane> lanes_;
  int known_links_ = 0;
  PostedReceives posted_{&memory_};
  PostedReceives probes_{&memory_};
  UnmatchedMessages unmatched_{&memory_};
  bool has_sleeper_ = false;
  bool cancelled_ = false;
  std::optional<Error> fault_;  // Thrown by every step from now on.
  DeviceCopies copies_;         // Last, so that it drains before the lanes' memory goes.
};

}  // namespace plait
