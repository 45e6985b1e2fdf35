#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "components/transport_manager/links/verbs_seal.hpp"
#include "interfaces/collective/link_driver.hpp"
#include "platform/verbs/queue_pair.hpp"
#include "platform/verbs/registered_memory.hpp"

namespace plait {

/// What an RDMA link runs on: a queue pair, an outbox and an inbox. Each box has a slot for each
/// frame of the shape, and frame n goes from slot n of the outbox to slot n of the peer's inbox,
/// modulo their number.
///
/// If the shape is encrypted, each end's offer has the secret for its writes. A frame is then
/// sealed in the outbox and read from a private copy, and a notice is a tag, in a ring behind the
/// slots.
class VerbsWire {
 public:
  /// Lies just before a frame's bytes, so that one write carries both.
  struct Header {
    Signature signature;
    std::uint64_t bytes = 0;
  };

  /// All but a frame are *notices*, with no content.
  enum class Message : std::uint8_t { frame, receipt, nudge, close };

  /// The immediate data of every write.
  struct Label {
    Message message;
    std::uint16_t released;  ///< The low bits of the count of frames that its sender has released.
  };

  /// Exactly one of these happens for each completion.
  class Events {
   public:
    virtual void on_arrival(Label label) = 0;
    virtual void on_completion(Message message) = 0;
    virtual void on_peer_gone() = 0;

   protected:
    ~Events() = default;
  };

  VerbsWire(std::shared_ptr<const verbs::Adapter> adapter, const LinkShape& shape, Network& network,
            Scheduler& scheduler);

  /// Of both boxes, with a margin for the driver's queues.
  static std::size_t pinned_bytes(const LinkShape& shape);

  [[nodiscard]] std::string offer() const;
  void connect(std::string_view offer);

  [[nodiscard]] const LinkShape& shape() const { return shape_; }
  [[nodiscard]] std::byte* outgoing(std::uint64_t frame) const {
    return outbox_.data() + offset_of(frame);
  }
  [[nodiscard]] const std::byte* incoming(std::uint64_t frame) const {
    return seal_ ? opened(frame) : inbox_.data() + offset_of(frame);
  }
  /// As the peer wrote it, unchecked.
  [[nodiscard]] Header incoming_header(std::uint64_t frame) const;

  /// At most `shape().frames` may be incomplete.
  void send_frame(std::uint64_t frame, const Header& header, std::uint64_t released);
  /// At most `2 * shape().frames + 2` may be incomplete. A nudge rings the peer's doorbell even if
  /// it has not asked for that.
  void send_notice(Message message, std::uint64_t released);

  /// Reports all completions so far. Throws for a fault at this end.
  void poll(Events& events);
  void request_wake() { completions_.request_wake(); }

 private:
  /// A slot's first cache line ends with the header, so that the frame's bytes are aligned.
  static constexpr std::size_t lead_bytes = 64;

  /// A tag gets a line of its own.
  static std::size_t slot_bytes(const LinkShape& shape) {
    return ((shape.encrypted ? 2 : 1) * lead_bytes) + shape.frame_bytes;
  }
  static std::size_t box_bytes(const LinkShape& shape);
  [[nodiscard]] std::size_t offset_of(std::uint64_t frame) const {
    return (frame % shape_.frames * slot_bytes(shape_)) + lead_bytes;
  }
  [[nodiscard]] std::size_t offset_of_tag(std::uint64_t notice) const;
  /// There is a slot to spare, so that a forged frame spoils none that is still unread.
  [[nodiscard]] std::byte* opened(std::uint64_t frame) const {
    return opened_.get() + (frame % (shape_.frames + 1) * slot_bytes(shape_)) + lead_bytes;
  }
  void post(Message message, std::uint64_t released, std::size_t offset, std::size_t bytes);
  void open(Message message, std::uint32_t immediate, std::size_t bytes);
  void report(const ibv_wc& completion, Events& events);

  // The queue pair goes first, so that nothing is written to memory that has been freed.
  std::shared_ptr<const verbs::Adapter> adapter_;
  LinkShape shape_;
  verbs::RegisteredMemory outbox_;
  verbs::RegisteredMemory inbox_;
  verbs::CompletionQueue completions_;
  verbs::QueuePair pair_;
  std::uint64_t peer_inbox_ = 0;
  std::uint32_t peer_key_ = 0;

  // Only if it is encrypted.
  tls::Secret secret_{};
  std::optional<VerbsSeal> seal_;
  std::shared_ptr<std::byte> opened_;
  std::uint64_t notices_sealed_ = 0;
  std::uint64_t notices_opened_ = 0;
  std::uint64_t frames_opened_ = 0;
};

}  // namespace plait
