#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "interfaces/collective/signature.hpp"

namespace plait {

/// A communicator has a link to a peer for each lane, so that neither kind of call holds up the
/// other.
enum class Lane : std::uint8_t { collective, point_to_point };
inline constexpr std::size_t lane_count = 2;

enum class LinkKind : std::uint8_t { same_process, shared_memory, tcp, verbs };

constexpr bool is_network(LinkKind kind) { return kind >= LinkKind::tcp; }
std::string_view name_of(LinkKind kind);

/// A message of at most the link's frame size. A link gives `signature` no meaning.
struct Frame {
  Signature signature;
  const std::byte* data = nullptr;
  std::size_t bytes = 0;
};

/// A number that one end of a link shows the other, apart from the frames. It is 0 at first.
enum class Note : std::uint8_t { vote, released_slots };
inline constexpr std::size_t note_count = 2;

/// One end of an ordered, reliable, two-way channel of frames. No method blocks, and one thread at
/// a time uses it. A link throws only for a fault of its own or a peer that breaks the protocol;
/// when the peer is gone it just stays blocked, and says so in `closed`.
class Link {
 public:
  /// Frames that every link takes in each direction while its peer takes none. A plan must not need
  /// more to get through.
  static constexpr std::uint32_t guaranteed_frames = 4;
  /// Below this, a copy is cheaper than `send_in_place` on every link.
  static constexpr std::size_t least_in_place_bytes = 2048;

  virtual ~Link() = default;

  /// Room for the next frame's `bytes`, or null while the link is full. It holds nothing: asking
  /// again, or for another size, is fine.
  virtual std::byte* reserve(std::size_t bytes) = 0;
  /// Sends what was written to the room last reserved.
  virtual void commit(const Signature& signature, std::size_t bytes) = 0;

  /// Whether these bytes would better be sent from where they are. With `may_lend`, the link may go
  /// on reading them after `send_in_place` has returned.
  [[nodiscard]] virtual bool sends_in_place(const std::byte* data, std::size_t bytes,
                                            bool may_lend) const = 0;
  /// Instead of `commit`, after `sends_in_place` said yes. The bytes must stay as they are until
  /// `returned` says yes to the ticket that this gives.
  virtual std::uint64_t send_in_place(const Frame& frame) = 0;
  virtual bool returned(std::uint64_t ticket) = 0;

  /// Two hints, which a link may ignore, about a *run*: the next frames in one direction, which are
  /// the pieces of one range, and which their receiver only copies. The sender's bytes stay as they
  /// are until the run is returned. The link may write the run of this `call` into `room` ahead of
  /// time, and `peek` then points there. Both end with the run, or at `close`.
  virtual void will_send(std::span<const std::byte> /*run*/) {}
  virtual void will_receive(const Signature& /*call*/, std::span<std::byte> /*room*/) {}

  /// A link within a host may have notes, at both ends or at neither. Ranks need them to pass data
  /// through a device's memory. A note is seen no later than the frames after it, and is flushed
  /// and wakes the peer as they do.
  [[nodiscard]] virtual bool has_notes() const { return false; }
  virtual void write_note(Note /*note*/, std::uint64_t /*value*/) {}
  /// The peer's.
  [[nodiscard]] virtual std::uint64_t read_note(Note /*note*/) const { return 0; }

  /// The oldest frame not yet released, if one has come. Its data is valid until `release`.
  virtual bool peek(Frame& frame) = 0;
  /// Frees that frame. False means that its sender gave up while it was read, so that what was read
  /// may be garbage.
  [[nodiscard]] virtual bool release() = 0;

  /// Makes sure that the peer comes to see all that was sent, and the room that it needs. Call it
  /// before waiting or leaving the link alone. False means: call again, bytes are unsent or lent.
  virtual bool flush() = 0;

  /// Has the doorbell rung once the peer next sends, releases or closes.
  virtual void request_wake() = 0;

  /// Takes back all that is lent, and ends this direction. Frames already sent can still be read.
  virtual void close() = 0;
  /// Whether the peer has closed: no frame will come beyond those that have, and none will be
  /// freed.
  virtual bool closed() = 0;
  /// After `close`: whether destroying the link now would lose nothing that was sent.
  virtual bool has_delivered() { return true; }
};

}  // namespace plait
