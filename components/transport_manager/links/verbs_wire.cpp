#include "components/transport_manager/links/verbs_wire.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "plait/error.hpp"
#include "platform/os/random.hpp"

namespace plait {
namespace {

struct WireOffer {
  std::uint64_t inbox = 0;
  std::uint32_t key = 0;
  std::uint32_t frame_bytes = 0;
  std::uint32_t frames = 0;
  verbs::QueuePairAddress address;
  tls::Secret secret{};  ///< Zeros if it is not encrypted.
};
static_assert(std::has_unique_object_representations_v<WireOffer>);

/// A write's id is its message.
constexpr std::uint64_t receive_id = 256;

/// Until a peer polls, it can be sent a frame for each slot, a receipt for each frame of its own,
/// a nudge before and after each frame, and a close. So a write always finds a receive.
std::uint32_t depth_of(const LinkShape& shape) { return (3 * shape.frames) + 2; }

/// Twice as many as can be unread or incomplete.
std::size_t tags_of(const LinkShape& shape) { return shape.encrypted ? 2 * depth_of(shape) : 0; }

constexpr std::size_t queue_margin_bytes = std::size_t{32} << 10U;

}  // namespace

std::size_t VerbsWire::box_bytes(const LinkShape& shape) {
  return (shape.frames * slot_bytes(shape)) + (tags_of(shape) * tls::tag_bytes);
}

std::size_t VerbsWire::pinned_bytes(const LinkShape& shape) {
  return (2 * round_up_to_pages(box_bytes(shape))) + queue_margin_bytes;
}

std::size_t VerbsWire::offset_of_tag(std::uint64_t notice) const {
  return (shape_.frames * slot_bytes(shape_)) + (notice % tags_of(shape_) * tls::tag_bytes);
}

VerbsWire::VerbsWire(std::shared_ptr<const verbs::Adapter> adapter, const LinkShape& shape,
                     Network& network, Scheduler& scheduler)
    : adapter_(std::move(adapter)),
      shape_(shape),
      outbox_(*adapter_, box_bytes(shape), Access::read),
      inbox_(*adapter_, box_bytes(shape), Access::write),
      completions_(*adapter_, static_cast<int>(2 * depth_of(shape)), network, scheduler),
      pair_(*adapter_, completions_, depth_of(shape)) {
  for (std::uint32_t i = 0; i < depth_of(shape); ++i) pair_.post_receive(receive_id);
  if (!shape.encrypted) return;
  std::ranges::copy(random_hex(secret_.size() / 2), secret_.begin());
  opened_ = map_private((shape.frames + 1) * slot_bytes(shape));
}

std::string VerbsWire::offer() const {
  const WireOffer own{.inbox = reinterpret_cast<std::uintptr_t>(inbox_.data()),
                      .key = inbox_.remote_key(),
                      .frame_bytes = static_cast<std::uint32_t>(shape_.frame_bytes),
                      .frames = shape_.frames,
                      .address = pair_.address(),
                      .secret = secret_};
  return {reinterpret_cast<const char*>(&own), sizeof own};
}

void VerbsWire::connect(std::string_view offer) {
  WireOffer peer;
  if (offer.size() == sizeof peer) std::memcpy(&peer, offer.data(), sizeof peer);
  if (peer.frame_bytes != shape_.frame_bytes || peer.frames != shape_.frames ||
      (peer.secret != tls::Secret{}) != shape_.encrypted) {
    throw Error(ErrorKind::internal, "a peer did not offer an RDMA link of this shape");
  }
  pair_.connect(peer.address, shape_.quality);
  peer_inbox_ = peer.inbox;
  peer_key_ = peer.key;
  if (shape_.encrypted) seal_.emplace(tls::Secrets{secret_, peer.secret});
}

VerbsWire::Header VerbsWire::incoming_header(std::uint64_t frame) const {
  Header header;
  std::memcpy(&header, incoming(frame) - sizeof header, sizeof header);
  return header;
}

void VerbsWire::send_frame(std::uint64_t frame, const Header& header, std::uint64_t released) {
  std::memcpy(outgoing(frame) - sizeof header, &header, sizeof header);
  post(Message::frame, released, offset_of(frame) - sizeof header, sizeof header + header.bytes);
}

void VerbsWire::send_notice(Message message, std::uint64_t released) {
  post(message, released, seal_ ? offset_of_tag(notices_sealed_++) : 0, 0);
}

void VerbsWire::post(Message message, std::uint64_t released, std::size_t offset,
                     std::size_t bytes) {
  const auto kind = static_cast<std::uint32_t>(message);
  const std::uint32_t immediate = kind << 16U | static_cast<std::uint16_t>(released);
  if (seal_) {
    seal_->seal(immediate, {outbox_.data() + offset, bytes});
    bytes += tls::tag_bytes;
  }
  pair_.post({.id = kind,
              .source = {outbox_.data() + offset, bytes},
              .local_key = outbox_.local_key(),
              .remote_address = peer_inbox_ + offset,
              .remote_key = peer_key_,
              .immediate = immediate,
              .solicited = message == Message::nudge});
}

void VerbsWire::open(Message message, std::uint32_t immediate, std::size_t bytes) {
  if (message != Message::frame) {
    std::array<std::byte, tls::tag_bytes> tag{};
    seal_->open(immediate, {inbox_.data() + offset_of_tag(notices_opened_++), tag.size()},
                tag.data());
    return;
  }
  if (bytes > sizeof(Header) + shape_.frame_bytes + tls::tag_bytes) VerbsSeal::refuse();
  seal_->open(immediate, {inbox_.data() + offset_of(frames_opened_) - sizeof(Header), bytes},
              opened(frames_opened_) - sizeof(Header));
  ++frames_opened_;
}

void VerbsWire::poll(Events& events) {
  std::array<ibv_wc, 16> room;
  for (std::size_t seen = 0; seen < 2 * depth_of(shape_); seen += room.size()) {
    const std::span<const ibv_wc> taken = completions_.poll(room);
    for (const ibv_wc& completion : taken) report(completion, events);
    if (taken.size() < room.size()) return;
  }
}

void VerbsWire::report(const ibv_wc& completion, Events& events) {
  if (verbs::means_peer_is_gone(completion.status)) {
    events.on_peer_gone();
  } else if (completion.status != IBV_WC_SUCCESS) {
    throw Error(ErrorKind::system,
                fmt::format("an RDMA transfer on {} failed: {} (vendor code {:#x})",
                            adapter_->address().device, ::ibv_wc_status_str(completion.status),
                            completion.vendor_err));
  } else if (completion.wr_id != receive_id) {
    events.on_completion(static_cast<Message>(completion.wr_id));
  } else {
    const std::uint32_t immediate = ntohl(completion.imm_data);
    if (completion.opcode != IBV_WC_RECV_RDMA_WITH_IMM ||
        immediate >> 16U > static_cast<std::uint32_t>(Message::close)) {
      throw Error(ErrorKind::internal, "a peer sent an RDMA message of an unknown kind");
    }
    const auto message = static_cast<Message>(immediate >> 16U);
    if (seal_) open(message, immediate, completion.byte_len);
    pair_.post_receive(receive_id);
    events.on_arrival({.message = message, .released = static_cast<std::uint16_t>(immediate)});
  }
}

}  // namespace plait
