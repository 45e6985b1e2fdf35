#include "components/dispatcher/shared_slots.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace plait {

class SharedSlots::SlotLink final : public Link {
 public:
  SlotLink(Link& link, std::size_t frame_bytes, std::byte* own,
           std::shared_ptr<const std::byte> other)
      : link_(link), frame_bytes_(frame_bytes), own_(own), other_(std::move(other)) {}

  std::byte* reserve(std::size_t bytes) override {
    const bool is_full = sent_ - link_.read_note(Note::released_slots) >= guaranteed_frames;
    return is_full || link_.reserve(sizeof bytes) == nullptr ? nullptr : own_ + slot_of(sent_);
  }

  void commit(const Signature& signature, std::size_t bytes) override {
    std::memcpy(link_.reserve(sizeof bytes), &bytes, sizeof bytes);
    link_.commit(signature, sizeof bytes);
    ++sent_;
  }

  bool peek(Frame& frame) override {
    if (!link_.peek(frame)) return false;
    // A frame of another kind is of another call. No step takes one of this size.
    std::size_t bytes = SIZE_MAX;
    if (frame.bytes == sizeof bytes) std::memcpy(&bytes, frame.data, sizeof bytes);
    frame.bytes = bytes;
    frame.data = other_.get() + slot_of(released_);
    return true;
  }

  bool release() override {
    link_.write_note(Note::released_slots, ++released_);
    return link_.release();
  }

  /// Slots are lent, since a rank whose call has ended may free them.
  bool flush() override { return link_.flush() && link_.read_note(Note::released_slots) == sent_; }

  [[nodiscard]] bool sends_in_place(const std::byte* /*data*/, std::size_t /*bytes*/,
                                    bool /*may_lend*/) const override {
    return false;
  }
  std::uint64_t send_in_place(const Frame& /*frame*/) override { return 0; }
  bool returned(std::uint64_t /*ticket*/) override { return true; }
  void request_wake() override { link_.request_wake(); }
  void close() override { link_.close(); }
  bool closed() override { return link_.closed(); }

 private:
  [[nodiscard]] std::size_t slot_of(std::uint64_t frame) const {
    return frame % guaranteed_frames * frame_bytes_;
  }

  Link& link_;
  std::size_t frame_bytes_;
  std::byte* own_;
  std::shared_ptr<const std::byte> other_;
  std::uint64_t sent_ = 0;
  std::uint64_t released_ = 0;
};

SharedSlots::SharedSlots(std::shared_ptr<Group> group, Device& device)
    : group_(std::move(group)),
      device_(device),
      frame_bytes_(std::bit_floor(device.sharing().slot_bytes / Link::guaranteed_frames /
                                  std::max(group_->size() - 1, 1))) {}

SharedSlots::~SharedSlots() = default;

std::size_t SharedSlots::all_bytes() const {
  return frame_bytes_ * Link::guaranteed_frames * (group_->size() - 1);
}

bool SharedSlots::introduce(std::span<const int> peers, const Signature& call) {
  if (peers_.empty() && !peers.empty()) memory_ = device_.allocate_shared(all_bytes(), key_);
  bool is_done = true;
  for (const int rank : peers) {
    Peer& peer = peers_[rank];
    if (!peer.has_told) tell(rank, peer, call);
    if (!peer.has_heard) hear(rank, peer, call);
    group_->link(Lane::collective, rank)->flush();
    is_done = is_done && peer.has_told && peer.has_heard;
  }
  return is_done;
}

void SharedSlots::tell(int rank, Peer& peer, const Signature& call) {
  Link& link = *group_->link(Lane::collective, rank);
  std::byte* room = link.reserve(key_.size());
  if (room == nullptr) return;
  std::ranges::copy(key_, room);
  link.commit(call, key_.size());
  peer.has_told = true;
}

void SharedSlots::hear(int rank, Peer& peer, const Signature& call) {
  Link& link = *group_->link(Lane::collective, rank);
  Frame frame;
  if (!link.peek(frame)) return;
  MemoryKey key{};
  if (frame.signature != call || frame.bytes != key.size()) {
    throw Error(ErrorKind::mismatch,
                fmt::format("on group \"{}\", {}", group_->name(),
                            describe_mismatch(group_->rank(), call, rank, frame.signature)));
  }
  std::copy_n(frame.data, key.size(), key.begin());
  peer.has_heard = true;
  if (!link.release() || !memory_) return;
  const std::shared_ptr<const void> other = device_.map_shared(key, all_bytes());
  if (!other) return;
  const auto offset = [this](int owner, int reader) {
    return frame_bytes_ * Link::guaranteed_frames * (reader < owner ? reader : reader - 1);
  };
  const int own = group_->rank();
  peer.link = std::make_unique<SlotLink>(
      link, frame_bytes_, static_cast<std::byte*>(memory_.get()) + offset(own, rank),
      std::shared_ptr<const std::byte>(
          other, static_cast<const std::byte*>(other.get()) + offset(rank, own)));
}

void SharedSlots::request_wake(std::span<const int> peers, Obstacles& obstacles) {
  for (const int rank : peers) {
    const Peer& peer = peers_[rank];
    Link& link = *group_->link(Lane::collective, rank);
    Frame frame;
    obstacles.await(link, rank, [&] {
      return (peer.has_told || link.reserve(key_.size()) != nullptr) &&
             (peer.has_heard || link.peek(frame));
    });
  }
}

Link* SharedSlots::link_to(int peer) { return peers_[peer].link.get(); }

std::shared_ptr<void> SharedSlots::scratch_for(std::size_t segments) {
  if (segments <= scratch_segments_) return scratch_;
  try {
    scratch_ = device_.allocate(segments * frame_bytes_);
  } catch (const Error&) {
    return nullptr;
  }
  scratch_segments_ = segments;
  return scratch_;
}

}  // namespace plait
