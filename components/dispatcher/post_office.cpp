#include "components/dispatcher/post_office.hpp"

#include <fmt/format.h>

#include <utility>

#include "interfaces/host/current_error.hpp"

namespace plait {
namespace {

/// The batch from its first transfer that is not done.
std::span<Transfer> rest_of_batch(std::span<Transfer> batch) {
  if (batch.empty()) return batch;
  std::size_t& done = batch[0].done_in_front;
  while (done < batch.size() && batch[done].done) ++done;
  return batch.subspan(done);
}

}  // namespace

PostOffice::PostOffice(std::shared_ptr<Group> group, std::size_t frame_bytes, Scheduler& scheduler,
                       Devices& devices, std::function<void(int)> request_link)
    : Job(scheduler),
      group_(std::move(group)),
      frame_bytes_(frame_bytes),
      request_link_(std::move(request_link)),
      memory_for_data_({.max_blocks_per_chunk = 4, .largest_required_pool_block = frame_bytes}),
      copies_(devices) {}

MessageLane& PostOffice::lane_to(int peer) {
  const auto [lane, is_new] =
      lanes_.try_emplace(peer, peer, frame_bytes_, &memory_, &memory_for_data_, copies_);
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
    } else if (transfer.probing == Probing::no) {
      post(transfer);
    } else {
      post_probe(transfer);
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
  if (rest_of_batch(batch).empty()) return Progress::done;
  return moved ? Progress::advanced : Progress::blocked;
}

bool PostOffice::pump() {
  if (fault_) throw copy_of(*fault_);
  find_links();
  const std::uint64_t copies = copies_.count();
  bool moved = false;
  for (auto& [peer, lane] : lanes_) moved = lane.pump(*this) || moved;
  moved = moved || copies_.count() != copies;
  // This may have taken what would have woken another batch's driver.
  if (moved && std::exchange(has_sleeper_, false)) scheduler().ring();
  return moved;
}

void PostOffice::post(Transfer& receive) {
  if (const auto message = unmatched_.take(receive)) {
    deliver(message->envelope, message->data.data(), receive);
    return;
  }
  // Opening the link from this side too is how a receive finds out that its sender has left.
  if (receive.peer != any_rank) lane_to(receive.peer);
  posted_.add(receive);
}

void PostOffice::post_probe(Transfer& probe) {
  pump();
  if (const Envelope* envelope = unmatched_.find(probe)) {
    note_match(*envelope, probe);
  } else if (probe.probing == Probing::waiting) {
    if (probe.peer != any_rank) lane_to(probe.peer);
    probes_.add(probe);
    return;
  }
  mark_done(probe);
}

void PostOffice::arrived(const Envelope& envelope, const std::byte* data) {
  if (Transfer* receive = posted_.take(envelope)) {
    deliver(envelope, data, *receive);
  } else {
    const std::size_t bytes = envelope.offer == 0 ? envelope.count * size_of(envelope.type) : 0;
    unmatched_.add({envelope, {data, data + bytes, &memory_for_data_}});
    while (Transfer* probe = probes_.take(envelope)) {
      note_match(envelope, *probe);
      mark_done(*probe);
    }
  }
}

void PostOffice::deliver(const Envelope& envelope, const std::byte* data, Transfer& receive) {
  const Buffer& room = receive.buffer;
  const bool takes_any_count = receive.allocator != nullptr;
  if (envelope.type != room.type || !agree(envelope.foreign, room.foreign) ||
      (envelope.count > room.count && !takes_any_count)) {
    // One side of the match is no longer kept, so no later step may go on without it.
    fault_ = Error(
        ErrorKind::mismatch,
        fmt::format("on group \"{}\", rank {} sent {} {} with tag {}, but rank {} receives {}{}",
                    group_->name(), envelope.source, envelope.count,
                    describe_type(envelope.type, envelope.foreign), envelope.tag, group_->rank(),
                    takes_any_count ? "" : fmt::format("at most {} ", room.count),
                    describe_type(room.type, room.foreign)));
    throw copy_of(*fault_);
  }
  if (takes_any_count) make_room(envelope, receive);
  lane_to(envelope.source).deliver(envelope, data, receive);
}

void PostOffice::make_room(const Envelope& envelope, Transfer& receive) {
  const std::size_t bytes = envelope.count * size_of(envelope.type);
  try {
    receive.buffer.data = receive.allocator->allocate(bytes);
    receive.buffer.count = envelope.count;
  } catch (...) {
    fault_ =
        Error(ErrorKind::system, fmt::format("no memory for a message of {} bytes from rank {}: {}",
                                             bytes, envelope.source, current_error().what()));
    throw copy_of(*fault_);
  }
}

void PostOffice::request_wake(std::span<Transfer> batch, Obstacles& obstacles) {
  const std::scoped_lock lock(mutex_);
  if (cancelled_) return;
  has_sleeper_ = true;
  find_links();
  for (auto& [peer, lane] : lanes_) {
    if (lane.link != nullptr) lane.link->request_wake();
  }
  // A peer that has left is not to blame while a device still copies what it sent.
  const auto can_go_on = [this] { return copies_.is_busy() || pump(); };
  std::optional<int> last_peer;
  for (const Transfer& transfer : rest_of_batch(batch)) {
    if (transfer.done || std::exchange(last_peer, transfer.peer) == transfer.peer) continue;
    if (transfer.peer == any_rank) {
      if (all_peers_are_gone() && !can_go_on())
        obstacles.gone = (group_->rank() + 1) % group_->size();
    } else if (Link* link = lane_to(transfer.peer).link) {
      obstacles.await(*link, transfer.peer, [&] { return can_go_on() || transfer.done; });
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
  copies_.drain();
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
