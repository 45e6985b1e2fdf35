#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory_resource>
#include <vector>

#include "components/dispatcher/device_copies.hpp"
#include "components/dispatcher/message_slots.hpp"
#include "interfaces/collective/executable.hpp"
#include "interfaces/collective/link.hpp"

namespace plait {

using Transfers = std::pmr::list<Transfer*>;

/// What a receiver learns of a message before it is matched.
struct Envelope {
  int source = 0;
  int tag = 0;
  DataType type = DataType::uint8;
  ForeignType foreign = ForeignType::none;
  std::size_t count = 0;
  /// 0 if the data came along; otherwise the number of the sender's offer.
  std::uint32_t offer = 0;
};

/// Tells a receive or a probe what it has matched.
void note_match(const Envelope& envelope, Transfer& receive);
void mark_done(Transfer& transfer);

/// The point-to-point protocol with one peer.
///
/// A small message goes at once, envelope and data in one frame, as long as the sender has credit:
/// the receiver gives it back when the message is matched, which bounds what it must keep. Any
/// other message is only *offered*, and waits at its sender until the receiver *accepts* it. Its
/// data then follows in plain frames, message after message in the order of acceptance.
///
/// The bytes of a device pass through the host's memory. While they are copied, what is behind them
/// in the same list waits, so messages keep their order. But a large message within a host goes
/// through `MessageSlots` if its acceptance allows that, and its frames then have only sizes.
class MessageLane {
 public:
  class Matcher {
   public:
    /// `data` is valid only during the call.
    virtual void arrived(const Envelope& envelope, const std::byte* data) = 0;

   protected:
    ~Matcher() = default;
  };

  MessageLane(int peer, std::size_t frame_bytes, std::pmr::memory_resource* memory,
              std::pmr::memory_resource* memory_for_data, DeviceCopies& copies);

  /// Null until it is open.
  Link* link = nullptr;

  void send(Transfer& transfer) { unsent_.push_back(&transfer); }
  /// Gives a message that has arrived to its receive, which is large enough.
  void deliver(const Envelope& envelope, const std::byte* data, Transfer& receive);

  /// Moves a bounded number of frames each way, and says whether anything happened.
  bool pump(Matcher& matcher);

 private:
  enum class Kind : std::uint8_t { whole, offer, accept, data, credit, key, data_in_slot };

  /// A frame's worth of a device's bytes, on their way to the host.
  struct Fetch {
    std::vector<std::byte> bytes;
    Ticket ticket = 0;
  };
  /// A whole message on its way to a device.
  struct Delivery {
    Transfer* receive;
    std::pmr::vector<std::byte> bytes;
    Ticket ticket = 0;
  };

  void end_whole(Transfer& receive);
  bool end_deliveries();
  bool take_frame(Matcher& matcher);
  bool take_data(const Frame& frame);
  bool take_slot(std::size_t bytes);
  void note_received(std::size_t bytes);
  bool end_lent();
  bool put_frame();
  bool put_envelope(Transfer& transfer);
  bool put_data(Transfer& transfer);
  bool put_slot(Transfer& transfer);
  /// A frame with the transfer's next `bytes`.
  bool put_bytes(const Signature& signature, const Transfer& transfer, std::size_t bytes,
                 bool may_lend, Fetch& fetch);
  bool put(const Frame& frame, bool may_lend = false);
  static Signature header(Kind kind, std::uint64_t count, std::uint32_t number, DataType type = {});
  void require(bool holds) const;

  int peer_;
  std::size_t frame_bytes_;
  std::size_t credit_;
  std::size_t credit_owed_ = 0;
  std::uint32_t offers_made_ = 0;
  std::uint32_t offers_seen_ = 0;
  // A send passes through these, in this order; one that goes whole skips the middle two.
  Transfers unsent_;
  std::pmr::map<std::uint32_t, Transfer*> offered_;  // By the offer's number.
  Transfers sending_;
  Transfers flushing_;
  Transfers lent_;  // In place of the last, until the peer has read their slots.
  // So does a receive that has matched an offer.
  Transfers accepting_;
  Transfers receiving_;
  bool revoked_ = false;

  DeviceCopies& copies_;
  std::pmr::memory_resource* memory_for_data_;
  MessageSlots slots_;
  Fetch fetch_for_unsent_;
  Fetch fetch_for_sending_;
  std::pmr::list<Delivery> deliveries_;
  Ticket frame_ticket_ = 0;  // Of the copy out of the oldest frame, which is kept until then.
};

}  // namespace plait
