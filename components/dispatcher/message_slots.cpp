#include "components/dispatcher/message_slots.hpp"

namespace plait {

bool MessageSlots::is_worth_it(const Transfer& send) const {
  if (send.buffer.device == DeviceId::cpu) return false;
  const Sharing sharing = devices_[send.buffer.device].sharing();
  return sharing.slot_bytes != 0 && send.bytes >= sharing.least_bytes;
}

void MessageSlots::prepare_for(const Transfer& send) {
  if (own_device_ != DeviceId::cpu || !is_worth_it(send)) return;
  own_device_ = send.buffer.device;
  Device& device = devices_[own_device_];
  // Each peer gets a quarter of what the collectives have for all.
  own_slot_bytes_ = device.sharing().slot_bytes / 4 / slots;
  own_ = device.allocate_shared(slots * own_slot_bytes_, own_key_);
  owes_key = own_ != nullptr;
}

bool MessageSlots::serve(const Transfer& send) const {
  return own_ && send.buffer.device == own_device_ && is_worth_it(send);
}

std::byte* MessageSlots::next_free(const Link& link) const {
  if (!is_released(link, sent_ + 1 - slots)) return nullptr;
  return static_cast<std::byte*>(own_.get()) + (sent_ % slots * own_slot_bytes_);
}

bool MessageSlots::is_released(const Link& link, std::uint32_t number) {
  return static_cast<std::int32_t>(link.read_note(Note::released_slots) - number) >= 0;
}

void MessageSlots::note_key(const MemoryKey& key, std::size_t slot_bytes) {
  if (other_) return;
  other_key_ = key;
  other_slot_bytes_ = slot_bytes;
}

bool MessageSlots::can_fill(const Transfer& receive) {
  if (other_key_ && receive.buffer.device != DeviceId::cpu) {
    reading_device_ = receive.buffer.device;
    other_ = devices_[reading_device_].map_shared(*other_key_, slots * other_slot_bytes_);
    other_key_.reset();
  }
  return other_ && receive.buffer.device == reading_device_;
}

const std::byte* MessageSlots::next_filled(const Transfer& receive, std::size_t bytes) const {
  if (!other_ || receive.buffer.device != reading_device_ || bytes > other_slot_bytes_)
    return nullptr;
  return static_cast<const std::byte*>(other_.get()) + (released_ % slots * other_slot_bytes_);
}

}  // namespace plait
