#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "interfaces/link_driver.hpp"
#include "platform/verbs/queue_pair.hpp"
#include "platform/verbs/registered_memory.hpp"

namespace plait {

/// What an RDMA link runs on: a queue pair, an outbox and an inbox. Each box has a slot for each
/// frame of the shape, and frame n goes from slot n of the outbox to slot n of the peer's inbox,
/// modulo their number.
class VerbsWire {
 public:
  /// Lies just before a frame's bytes, so that one write carries both.
  struct Header {
    Signature signature;
    std::uint64_t bytes = 0;
  };

  /// All but a frame are empty writes.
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

  [[nodiscard]] std::string offer() const;
  void connect(std::string_view offer);

  [[nodiscard]] const LinkShape& shape() const { return shape_; }
  [[nodiscard]] std::byte* outgoing(std::uint64_t frame) const {
    return outbox_.data() + offset_of(frame);
  }
  [[nodiscard]] const std::byte* incoming(std::uint64_t frame) const {
    return inbox_.data() + offset_of(frame);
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

  [[nodiscard]] std::size_t slot_bytes() const { return lead_bytes + shape_.frame_bytes; }
  [[nodiscard]] std::size_t offset_of(std::uint64_t frame) const {
    return (frame % shape_.frames * slot_bytes()) + lead_bytes;
  }
  void post(Message message, std::uint64_t released, std::size_t offset, std::size_t bytes);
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
};

}  // namespace plait
