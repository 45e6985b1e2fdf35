#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <vector>

#include "components/dispatcher/message_lane.hpp"
#include "interfaces/executable.hpp"
#include "interfaces/group.hpp"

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
             std::function<void(int peer)> request_link);

  Progress start(std::span<Transfer> batch) override;
  Progress step(std::span<Transfer> batch) override;
  void request_wake(std::span<Transfer> batch, Obstacles& obstacles) override;
  void cancel() noexcept override;

 private:
  struct Unmatched {
    Envelope envelope;
    std::pmr::vector<std::byte> data;
  };

  Progress step() noexcept override;
  Progress advance(std::span<Transfer> batch);
  /// Moves every lane on, and says whether anything happened.
  bool pump();
  void find_links();
  bool all_peers_are_gone();
  MessageLane& lane_to(int peer);
  void post(Transfer& receive);
  void arrived(const Envelope& envelope, const std::byte* data) override;
  void deliver(const Envelope& envelope, const std::byte* data, Transfer& receive);

  std::shared_ptr<Group> group_;
  std::size_t frame_bytes_;
  std::function<void(int)> request_link_;

  std::mutex mutex_;
  std::pmr::unsynchronized_pool_resource memory_;  // So that steady traffic allocates nothing.
  std::map<int, MessageLane> lanes_;
  int known_links_ = 0;
  Transfers posted_{&memory_};
  std::pmr::list<Unmatched> unmatched_{&memory_};
  bool has_sleeper_ = false;
  bool cancelled_ = false;
  std::optional<Error> fault_;  // Thrown by every step from now on.
};

}  // namespace plait
