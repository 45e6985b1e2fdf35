#include "components/dispatcher/post_office.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interfaces/current_error.hpp"

namespace plait {
namespace {

bool matches(const Envelope& envelope, const Transfer& receive) {
  return envelope.tag == receive.tag &&
         (receive.peer == any_rank || receive.peer == envelope.source);
}

}  // namespace

PostOffice::PostOffice(std::shared_ptr<Group> group, std::size_t frame_bytes, Scheduler& scheduler,
                       std::function<void(int)> request_link)
    : Job(scheduler),
      group_(std::move(group)),
      frame_bytes_(frame_bytes),
      request_link_(std::move(request_link)),
      memory_({.max_blocks_per_chunk = 4, .largest_required_pool_block = frame_bytes}) {}

MessageLane& PostOffice::lane_to(int peer) {
  const auto [lane, is_new] = lanes_.try_emplace(peer, peer, frame_bytes_, &memory_);
  if (is_new && group_->link(Lane::point_to_point, peer) == nullptr) request_link_(peer);
  return lane->second;
}

void PostOffice::find_links() {
  const int links = group_->link_count(Lane::point_to_point);
  if (std::exchange(known_links_, links) == links) return;
  for (int peer = 0; peer < group_->size(); ++peer) {
    if (Link* link = group_->link(Lane::point_to_point, peer)) lane_to(peer).link = link;
  }
}

Progress PostOffice::start(std::span<Transfer> batch) {
  const std::scoped_lock lock(mutex_);
  if (cancelled_) return Progress::blocked;
  for (Transfer& transfer : batch) {
    if (transfer.sends) {
      lane_to(transfer.peer).send(transfer);
    } else {
      post(transfer);
    }
  }
  return advance(batch);
}

Progress PostOffice::step(std::span<Transfer> batch) {
  const std::scoped_lock lock(mutex_);
  return cancelled_ ? Progress::blocked : advance(batch);
}

Progress PostOffice::advance(std::span<Transfer> batch) {
  const bool moved = pump();
  if (std::ranges::all_of(batch, &Transfer::done)) return Progress::done;
  return moved ? Progress::advanced : Progress::blocked;
}

bool PostOffice::pump() {
  if (fault_) throw copy_of(*fault_);
  find_links();
  bool moved = false;
  for (auto& [peer, lane] : lanes_) moved = lane.pump(*this) || moved;
  // This may have taken what would have woken another batch's driver.
  if (moved && std::exchange(has_sleeper_, false)) scheduler().ring();
  return moved;
}

void PostOffice::post(Transfer& receive) {
  const auto message = std::ranges::find_if(
      unmatched_, [&](const Unmatched& waiting) { return matches(waiting.envelope, receive); });
  if (message != unmatched_.end()) {
    deliver(message->envelope, message->data.data(), receive);
    unmatched_.erase(message);
    return;
  }
  // Opening the link from this side too is how a receive finds out that its sender has left.
  if (receive.peer != any_rank) lane_to(receive.peer);
  posted_.push_back(&receive);
}

void PostOffice::arrived(const Envelope& envelope, const std::byte* data) {
  const auto receive = std::ranges::find_if(
      posted_, [&](const Transfer* posted) { return matches(envelope, *posted); });
  if (receive != posted_.end()) {
    deliver(envelope, data, **receive);
    posted_.erase(receive);
  } else {
    const std::size_t bytes = envelope.offer == 0 ? envelope.count * size_of(envelope.type) : 0;
    unmatched_.push_back({envelope, {data, data + bytes, &memory_}});
  }
}

void PostOffice::deliver(const Envelope& envelope, const std::byte* data, Transfer& receive) {
  if (envelope.type != receive.buffer.type || envelope.count > receive.buffer.count) {
    throw Error(
        ErrorKind::mismatch,
        fmt::format(
            "on group \"{}\", rank {} sent {} {} with tag {}, but rank {} receives at most {} {}",
            group_->name(), envelope.source, envelope.count, name_of(envelope.type), envelope.tag,
            group_->rank(), receive.buffer.count, name_of(receive.buffer.type)));
  }
  lane_to(envelope.source).deliver(envelope, data, receive);
}

void PostOffice::request_wake(std::span<Transfer> batch, Obstacles& obstacles) {
  const std::scoped_lock lock(mutex_);
  if (cancelled_) return;
  has_sleeper_ = true;
  find_links();
  for (auto& [peer, lane] : lanes_) {
    if (lane.link != nullptr) lane.link->request_wake();
  }
  for (const Transfer& transfer : batch) {
    if (transfer.done) continue;
    if (transfer.peer == any_rank) {
      if (all_peers_are_gone() && !pump()) obstacles.gone = (group_->rank() + 1) % group_->size();
    } else if (Link* link = lane_to(transfer.peer).link) {
      obstacles.await(*link, transfer.peer, [&] { return pump() || transfer.done; });
    } else {
      obstacles.await_opening(*group_, Lane::point_to_point, transfer.peer);
    }
  }
}

bool PostOffice::all_peers_are_gone() {
  for (int peer = 0; peer < group_->size(); ++peer) {
    if (peer == group_->rank()) continue;
    const bool left = group_->has_left(peer);
    Link* link = group_->link(Lane::point_to_point, peer);
    if (link != nullptr ? !link->closed() : !left) return false;
  }
  return group_->size() > 1;
}

void PostOffice::cancel() noexcept {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(cancelled_, true)) return;
  for (auto& [peer, lane] : lanes_) {
    if (lane.link != nullptr) lane.link->close();
  }
  wake();
}

Progress PostOffice::step() noexcept {
  const std::uint32_t rings = scheduler().rings();
  const std::scoped_lock lock(mutex_);
  try {
    if (!cancelled_ && !fault_ && pump()) return Progress::advanced;
  } catch (...) {
    fault_ = current_error();
    scheduler().ring();
  }
  scheduler().wake_later(*this, never, cancelled_ || fault_ ? std::nullopt : std::optional(rings));
  return Progress::done;
}

}  // namespace plait
