#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "components/dispatcher/executor.hpp"
#include "components/dispatcher/experts/relays.hpp"
#include "interfaces/collective/obstacles.hpp"

namespace plait::experts {

/// So that a step is short, it moves at most so many frames in each direction of a link.
inline constexpr std::size_t frames_per_step = 4;

/// A link as a stream of bytes in each direction, so that a row may be of any size. Both ends know
/// how long each *message* is. Offsets count from its start.
class Channel {
 public:
  Channel(const Group& group, int peer, std::size_t frame_bytes, const Signature& call)
      : group_(group), peer_(peer), frame_bytes_(frame_bytes), call_(call) {}

  void begin_sending(std::size_t bytes) {
    outgoing_ = bytes;
    sent_ = 0;
  }
  void begin_receiving(std::size_t bytes) {
    incoming_ = bytes;
    received_ = 0;
  }
  void expect_more(std::size_t bytes) { incoming_ += bytes; }

  [[nodiscard]] std::size_t received() const { return received_; }
  [[nodiscard]] bool has_received_all() const { return received_ == incoming_; }
  [[nodiscard]] bool is_idle() const { return sent_ == outgoing_ && has_received_all(); }

  /// Calls `fill(offset, room)` for whole frames within the first `ready` bytes. This and `receive`
  /// say whether they got any further.
  template <class Fill>
  bool send(std::size_t ready, Fill fill) {
    std::size_t frames = 0;
    for (; frames < frames_per_step && sent_ < outgoing_; ++frames) {
      const std::size_t bytes = next_frame_bytes();
      std::byte* room = sent_ + bytes <= ready ? link_->reserve(bytes) : nullptr;
      if (room == nullptr) break;
      fill(sent_, std::span(room, bytes));
      link_->commit(call_, bytes);
      sent_ += bytes;
    }
    return frames > 0;
  }
  template <class Fill>
  bool send(Fill fill) {
    return send(outgoing_, fill);
  }

  /// Calls `take(offset, bytes)` for what has come.
  template <class Take>
  bool receive(Take take) {
    std::size_t frames = 0;
    for (; frames < frames_per_step; ++frames) {
      const std::span bytes = front();
      if (bytes.empty()) break;
      take(received_, bytes);
      drop(bytes.size());
    }
    return frames > 0;
  }

  /// The next bytes of the message, as far as they have come. Throws for those of another call.
  std::span<const std::byte> front() {
    if (unread_.empty() && !has_received_all()) take_frame();
    return unread_.first(std::min(unread_.size(), incoming_ - received_));
  }
  void drop(std::size_t bytes);

 private:
  friend class Channels;

  [[nodiscard]] std::size_t next_frame_bytes() const {
    return std::min(frame_bytes_, outgoing_ - sent_);
  }
  void take_frame();
  void request_wake(Obstacles& obstacles);

  const Group& group_;
  int peer_;
  std::size_t frame_bytes_;
  const Signature& call_;
  Link* link_ = nullptr;

  std::size_t outgoing_ = 0;
  std::size_t sent_ = 0;
  std::size_t incoming_ = 0;
  std::size_t received_ = 0;
  /// Of the link's oldest frame.
  std::span<const std::byte> unread_;
};

/// One to each of a rank's peers.
class Channels {
 public:
  Channels(std::shared_ptr<Group> group, const Relays& relays, std::size_t frame_bytes,
           LinkWrapper wrap_link);
  Channels(const Channels&) = delete;
  Channels& operator=(const Channels&) = delete;

  Channel& to(int peer) { return *by_rank_[peer]; }
  [[nodiscard]] std::size_t frame_bytes() const { return frame_bytes_; }

  void begin_call(const Signature& call) { call_ = call; }
  /// Whether all links are open. Nothing is sent or received before that.
  bool find_links();
  [[nodiscard]] bool are_idle() const { return std::ranges::all_of(all_, &Channel::is_idle); }
  /// As `Link::flush`.
  bool flush();
  void request_wake(Obstacles& obstacles);
  void close() noexcept;

 private:
  std::shared_ptr<Group> group_;
  std::size_t frame_bytes_;
  LinkWrapper wrap_link_;
  Signature call_;
  std::vector<Channel> all_;
  std::vector<Channel*> by_rank_;
  std::size_t open_ = 0;
};

/// A part of a message that lies within one of its rows.
struct Piece {
  std::size_t row;
  /// Where it starts in that row, and among the bytes that were cut.
  std::size_t start;
  std::size_t at;
  std::size_t bytes;
};

/// Cuts `bytes` from `offset` on, of a message that is made of rows.
template <class Visit>
void for_each_piece(std::size_t offset, std::size_t bytes, std::size_t row_bytes, Visit visit) {
  Piece piece{offset / row_bytes, offset % row_bytes, 0, 0};
  for (; piece.at < bytes; piece = {piece.row + 1, 0, piece.at + piece.bytes, 0}) {
    piece.bytes = std::min(row_bytes - piece.start, bytes - piece.at);
    visit(piece);
  }
}

}  // namespace plait::experts
