#pragma once

#include <memory>
#include <optional>

#include "bus/devices.hpp"
#include "interfaces/collective/executable.hpp"

namespace plait {

/// Slots in a device's memory for large messages to one peer of the host, and that peer's own. The
/// sender copies a piece into a slot, and the receiver's device copies it from there.
class MessageSlots {
 public:
  explicit MessageSlots(Devices& devices) : devices_(devices) {}

  /// Allocates them for the first send that is worth it. Their key must then go to the peer.
  void prepare_for(const Transfer& send);
  [[nodiscard]] bool serve(const Transfer& send) const;
  [[nodiscard]] const MemoryKey& key() const { return own_key_; }
  [[nodiscard]] std::size_t slot_bytes() const { return own_slot_bytes_; }
  /// Null while the peer has them all.
  [[nodiscard]] std::byte* next_free(const Link& link) const;
  /// Returns a number for `is_released`.
  std::uint32_t note_sent() { return ++sent_; }
  [[nodiscard]] static bool is_released(const Link& link, std::uint32_t number);

  void note_key(const MemoryKey& key, std::size_t slot_bytes);
  /// Whether the receive's device can read the peer's slots.
  bool can_fill(const Transfer& receive);
  /// Null unless the peer may have put so many bytes for the receive there.
  [[nodiscard]] const std::byte* next_filled(const Transfer& receive, std::size_t bytes) const;
  void release(Link& link) { link.write_note(Note::released_slots, ++released_); }

  bool owes_key = false;

 private:
  static constexpr std::uint32_t slots = 2;

  [[nodiscard]] bool is_worth_it(const Transfer& send) const;

  Devices& devices_;

  DeviceId own_device_ = DeviceId::cpu;  // Until allocating has been tried.
  std::shared_ptr<void> own_;
  MemoryKey own_key_{};
  std::size_t own_slot_bytes_ = 0;
  std::uint32_t sent_ = 0;

  std::optional<MemoryKey> other_key_;  // Until mapping has been tried.
  DeviceId reading_device_ = DeviceId::cpu;
  std::shared_ptr<const void> other_;
  std::size_t other_slot_bytes_ = 0;
  std::uint32_t released_ = 0;
};

}  // namespace plait
