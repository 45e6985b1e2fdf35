#include "components/dispatcher/experts/channels.hpp"

#include <utility>

#include "components/dispatcher/mismatch.hpp"

namespace plait::experts {

void Channel::take_frame() {
  Frame frame;
  if (!link_->peek(frame)) return;
  if (frame.signature != call_) throw mismatch_of(group_, call_, peer_, frame.signature);
  unread_ = {frame.data, frame.bytes};
}

void Channel::drop(std::size_t bytes) {
  received_ += bytes;
  unread_ = unread_.subspan(bytes);
  // No frame of these calls is lent, so none can have been taken back.
  if (unread_.empty()) static_cast<void>(link_->release());
}

void Channel::request_wake(Obstacles& obstacles) {
  Frame frame;
  if (!has_received_all()) obstacles.await(*link_, peer_, [&] { return link_->peek(frame); });
  if (sent_ < outgoing_)
    obstacles.await(*link_, peer_, [&] { return link_->reserve(next_frame_bytes()) != nullptr; });
  obstacles.await(*link_, peer_, [&] { return link_->flush(); });
}

Channels::Channels(std::shared_ptr<Group> group, const Relays& relays, std::size_t frame_bytes,
                   LinkWrapper wrap_link)
    : group_(std::move(group)),
      // No element lies in two frames.
      frame_bytes_(frame_bytes / sizeof(double) * sizeof(double)),
      wrap_link_(std::move(wrap_link)),
      by_rank_(group_->size()) {
  for (const int peer : relays.peers()) all_.emplace_back(*group_, peer, frame_bytes_, call_);
  for (Channel& channel : all_) by_rank_[channel.peer_] = &channel;
}

bool Channels::find_links() {
  for (; open_ < all_.size(); ++open_) {
    Channel& channel = all_[open_];
    Link* link = group_->link(Lane::collective, channel.peer_);
    if (link == nullptr) return false;
    channel.link_ = wrap_link_ ? wrap_link_(*link, channel.peer_) : link;
  }
  return true;
}

bool Channels::flush() {
  bool is_flushed = true;
  for (const Channel& channel : all_) is_flushed = channel.link_->flush() && is_flushed;
  return is_flushed;
}

void Channels::request_wake(Obstacles& obstacles) {
  const bool are_open = find_links();
  for (Channel& channel : all_) {
    are_open ? channel.request_wake(obstacles)
             : obstacles.await_opening(*group_, Lane::collective, channel.peer_);
  }
}

void Channels::close() noexcept {
  for (const Channel& channel : std::span(all_).first(open_)) channel.link_->close();
}

}  // namespace plait::experts
