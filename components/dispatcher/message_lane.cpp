#include "components/dispatcher/message_lane.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace plait {
namespace {

constexpr int most_frames_in_a_row = 8;
/// What keeping a message costs its receiver, beyond its bytes.
constexpr std::size_t envelope_bytes = 128;
constexpr std::size_t credit_frames = 4;

void pass_first(Transfers& from, Transfers& to) { to.splice(to.end(), from, from.begin()); }

std::uint32_t next_offer(std::uint32_t& offers) {
  offers = std::max(offers + 1, 1U);
  return offers;
}

std::byte* rest_of(const Transfer& transfer) {
  return static_cast<std::byte*>(transfer.buffer.data) +
         (transfer.moved_bytes - transfer.earlier_bytes);
}

/// The bytes that can be sent from `rest_of`. It goes on to the next piece where one has ended.
std::size_t rest_of_piece(Transfer& send) {
  const auto rest = [&] { return send.earlier_bytes + bytes_of(send.buffer) - send.moved_bytes; };
  for (; rest() == 0 && !send.more.empty(); send.more = send.more.subspan(1)) {
    send.buffer.data = const_cast<void*>(send.more.front().data);
    send.buffer.count = send.more.front().count;
    send.earlier_bytes = send.moved_bytes;
  }
  return rest();
}

bool needs_device(const Transfer& transfer, std::size_t bytes) {
  return transfer.buffer.device != DeviceId::cpu && bytes != 0;
}

}  // namespace

void note_match(const Envelope& envelope, Transfer& receive) {
  receive.peer = envelope.source;
  receive.tag = envelope.tag;
  if (receive.received == nullptr) return;
  *receive.received = {.source = envelope.source,
                       .count = envelope.count,
                       .tag = envelope.tag,
                       .type = envelope.type,
                       .foreign = envelope.foreign};
}

void mark_done(Transfer& transfer) {
  transfer.done = true;
  if (transfer.watcher != nullptr) transfer.watcher->note_done();
}

MessageLane::MessageLane(int peer, std::size_t frame_bytes, std::pmr::memory_resource* memory,
                         std::pmr::memory_resource* memory_for_data, DeviceCopies& copies)
    : peer_(peer),
      frame_bytes_(frame_bytes),
      credit_(credit_frames * frame_bytes),
      unsent_(memory),
      offered_(memory),
      sending_(memory),
      flushing_(memory),
      lent_(memory),
      accepting_(memory),
      receiving_(memory),
      copies_(copies),
      memory_for_data_(memory_for_data),
      slots_(copies.devices()),
      deliveries_(memory) {}

void MessageLane::deliver(const Envelope& envelope, const std::byte* data, Transfer& receive) {
  note_match(envelope, receive);
  receive.bytes = envelope.count * size_of(envelope.type);
  receive.offer = envelope.offer;
  if (envelope.offer != 0) {
    accepting_.push_back(&receive);
    return;
  }
  if (needs_device(receive, receive.bytes)) {
    deliveries_.push_back({&receive, {data, data + receive.bytes, memory_for_data_}});
    return;
  }
  if (receive.bytes != 0) std::memcpy(receive.buffer.data, data, receive.bytes);
  end_whole(receive);
}

void MessageLane::end_whole(Transfer& receive) {
  credit_owed_ += receive.bytes + envelope_bytes;
  mark_done(receive);
}

bool MessageLane::end_deliveries() {
  const std::size_t before = deliveries_.size();
  for (; !deliveries_.empty(); deliveries_.pop_front()) {
    auto& [receive, bytes, ticket] = deliveries_.front();
    if (!copies_.copy(ticket, *receive, receive->buffer.data, bytes.data(), bytes.size())) break;
    end_whole(*receive);
  }
  return deliveries_.size() != before;
}

bool MessageLane::end_lent() {
  const std::size_t before = lent_.size();
  for (; !lent_.empty() && MessageSlots::is_released(*link, lent_.front()->offer);
       lent_.pop_front())
    mark_done(*lent_.front());
  return lent_.size() != before;
}

bool MessageLane::pump(Matcher& matcher) {
  if (link == nullptr) return false;
  bool moved = false;
  for (int i = 0; i < most_frames_in_a_row; ++i) {
    const bool put_one = put_frame();
    if (!take_frame(matcher) && !put_one) break;
    moved = true;
  }
  if (!deliveries_.empty()) moved = end_deliveries() || moved;
  if (!lent_.empty()) moved = end_lent() || moved;
  if (link->flush() && !flushing_.empty()) {
    for (Transfer* transfer : flushing_) mark_done(*transfer);
    flushing_.clear();
    moved = true;
  }
  return moved;
}

bool MessageLane::take_frame(Matcher& matcher) {
  Frame frame;
  if (revoked_ || !link->peek(frame)) return false;
  const std::uint64_t count = frame.signature.elements();
  const std::uint32_t number = frame.signature.number;
  const std::uint32_t form = frame.signature.form;
  Envelope envelope{.source = peer_,
                    .tag = static_cast<int>(number),
                    .type = static_cast<DataType>(form >> 8U),
                    .foreign = frame.signature.foreign(),
                    .count = count};
  require(form >> 8U < type_traits.size());
  switch (static_cast<Kind>(form & 255U)) {
    case Kind::whole:
      require(count <= frame.bytes && count * size_of(envelope.type) == frame.bytes);
      matcher.arrived(envelope, frame.data);
      break;
    case Kind::offer:
      envelope.offer = next_offer(offers_seen_);
      matcher.arrived(envelope, nullptr);
      break;
    case Kind::accept: {
      const auto accepted = offered_.find(number);
      require(accepted != offered_.end());
      // The offer's number has served. The field now says whether the send goes through slots,
      // and in the end which was its last.
      accepted->second->offer = count != 0 && slots_.serve(*accepted->second) ? 1 : 0;
      sending_.push_back(accepted->second);
      offered_.erase(accepted);
      break;
    }
    case Kind::data:
      return take_data(frame);
    case Kind::credit:
      credit_ += count;
      break;
    case Kind::key: {
      MemoryKey key{};
      require(frame.bytes == key.size());
      std::copy_n(frame.data, key.size(), key.begin());
      slots_.note_key(key, count);
      break;
    }
    case Kind::data_in_slot:
      return take_slot(count);
    default:
      require(false);
  }
  require(link->release());
  return true;
}

bool MessageLane::take_data(const Frame& frame) {
  require(!receiving_.empty());
  Transfer& receive = *receiving_.front();
  require(frame.bytes <= receive.bytes - receive.moved_bytes);
  if (needs_device(receive, frame.bytes)) {
    if (!copies_.copy(frame_ticket_, receive, rest_of(receive), frame.data, frame.bytes))
      return false;
    frame_ticket_ = 0;
  } else if (frame.bytes != 0) {
    std::memcpy(rest_of(receive), frame.data, frame.bytes);
  }
  revoked_ = !link->release();
  if (revoked_) return false;
  note_received(frame.bytes);
  return true;
}

bool MessageLane::take_slot(std::size_t bytes) {
  require(!receiving_.empty());
  const Transfer& receive = *receiving_.front();
  const std::byte* slot = slots_.next_filled(receive, bytes);
  require(slot != nullptr && bytes <= receive.bytes - receive.moved_bytes);
  if (!copies_.copy(frame_ticket_, receive, rest_of(receive), slot, bytes)) return false;
  frame_ticket_ = 0;
  slots_.release(*link);
  require(link->release());
  note_received(bytes);
  return true;
}

void MessageLane::note_received(std::size_t bytes) {
  Transfer& receive = *receiving_.front();
  receive.moved_bytes += bytes;
  if (receive.moved_bytes != receive.bytes) return;
  mark_done(receive);
  receiving_.pop_front();
}

bool MessageLane::put_frame() {
  if (!accepting_.empty()) {
    const Transfer& receive = *accepting_.front();
    if (!put({header(Kind::accept, slots_.can_fill(receive) ? 1 : 0, receive.offer)})) return false;
    pass_first(accepting_, receiving_);
    return true;
  }
  if (!unsent_.empty()) return put_envelope(*unsent_.front());
  if (credit_owed_ >= frame_bytes_) {
    if (!put({header(Kind::credit, credit_owed_, 0)})) return false;
    credit_owed_ = 0;
    return true;
  }
  return !sending_.empty() && put_data(*sending_.front());
}

bool MessageLane::put_envelope(Transfer& transfer) {
  const Buffer& buffer = transfer.buffer;
  std::size_t elements = buffer.count;
  for (const ConstBuffer& piece : transfer.more) elements += piece.count;
  transfer.bytes = elements * size_of(buffer.type);
  const std::uint64_t count = Signature::count_of(elements, buffer.foreign);
  if (transfer.more.empty() && transfer.bytes <= frame_bytes_ &&
      transfer.bytes + envelope_bytes <= credit_) {
    if (!put_bytes(header(Kind::whole, count, transfer.tag, buffer.type), transfer, transfer.bytes,
                   /*may_lend=*/false, fetch_for_unsent_))
      return false;
    credit_ -= transfer.bytes + envelope_bytes;
    pass_first(unsent_, flushing_);
  } else {
    if (link->has_notes()) slots_.prepare_for(transfer);
    if (slots_.owes_key) {
      const MemoryKey& key = slots_.key();
      slots_.owes_key = !put({header(Kind::key, slots_.slot_bytes(), 0), key.data(), key.size()});
      return !slots_.owes_key;
    }
    if (!put({header(Kind::offer, count, transfer.tag, buffer.type)})) return false;
    transfer.offer = next_offer(offers_made_);
    offered_.emplace(transfer.offer, &transfer);
    unsent_.pop_front();
  }
  return true;
}

bool MessageLane::put_slot(Transfer& transfer) {
  const std::size_t bytes = std::min(slots_.slot_bytes(), transfer.bytes - transfer.moved_bytes);
  std::byte* slot = slots_.next_free(*link);
  if (slot == nullptr ||
      !copies_.copy(fetch_for_sending_.ticket, transfer, slot, rest_of(transfer), bytes) ||
      !put({header(Kind::data_in_slot, bytes, 0)}))
    return false;
  fetch_for_sending_.ticket = 0;
  const std::uint32_t number = slots_.note_sent();
  transfer.moved_bytes += bytes;
  if (transfer.moved_bytes == transfer.bytes) {
    transfer.offer = number;
    pass_first(sending_, lent_);
  }
  return true;
}

bool MessageLane::put_data(Transfer& transfer) {
  if (transfer.offer != 0) return put_slot(transfer);
  const std::size_t bytes = std::min(frame_bytes_, rest_of_piece(transfer));
  if (!put_bytes(header(Kind::data, 0, 0), transfer, bytes, /*may_lend=*/true, fetch_for_sending_))
    return false;
  transfer.moved_bytes += bytes;
  if (transfer.moved_bytes == transfer.bytes) pass_first(sending_, flushing_);
  return true;
}

bool MessageLane::put_bytes(const Signature& signature, const Transfer& transfer, std::size_t bytes,
                            bool may_lend, Fetch& fetch) {
  if (!needs_device(transfer, bytes)) return put({signature, rest_of(transfer), bytes}, may_lend);
  fetch.bytes.resize(frame_bytes_);
  if (!copies_.copy(fetch.ticket, transfer, fetch.bytes.data(), rest_of(transfer), bytes) ||
      !put({signature, fetch.bytes.data(), bytes}))
    return false;
  fetch.ticket = 0;
  return true;
}

bool MessageLane::put(const Frame& frame, bool may_lend) {
  std::byte* room = link->reserve(frame.bytes);
  if (room == nullptr) return false;
  if (frame.bytes >= Link::least_in_place_bytes &&
      link->sends_in_place(frame.data, frame.bytes, may_lend)) {
    link->send_in_place(frame);
  } else {
    if (frame.bytes != 0) std::memcpy(room, frame.data, frame.bytes);
    link->commit(frame.signature, frame.bytes);
  }
  return true;
}

Signature MessageLane::header(Kind kind, std::uint64_t count, std::uint32_t number, DataType type) {
  return {count, number, static_cast<std::uint32_t>(kind) | static_cast<std::uint32_t>(type) << 8U};
}

void MessageLane::require(bool holds) const {
  if (!holds) {
    throw Error(ErrorKind::internal,
                fmt::format("rank {} does not follow the point-to-point protocol", peer_));
  }
}

}  // namespace plait
