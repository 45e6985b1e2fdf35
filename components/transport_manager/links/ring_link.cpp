// A ring is a head and then `frames` slots. Frame n, counted from 1, goes into slot (n - 1) mod
// frames.
//
// A slot's first cache line holds its header, whose sequence number is written last and is what the
// reader polls. A small payload rides in that same line, so a small frame costs one cache miss. The
// header also says how many frames its writer has consumed, so that in an exchange neither end ever
// reads the other's `consumed` counter.
//
// A *lent* frame has no payload, but the offset of its data in the writer's shared heap.

#include "components/transport_manager/links/ring_link.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "plait/error.hpp"
#include "platform/memory.hpp"

namespace plait {
namespace {

constexpr std::size_t line_bytes = 64;

struct Head {
  // Two lines apart, since CPUs fetch lines in pairs, and the peer reads the second all the time.
  alignas(2 * line_bytes) std::atomic<std::uint32_t> consumed;
  alignas(2 * line_bytes) std::atomic<std::uint32_t> wake_requests;
  std::atomic<std::uint32_t> closed;
};

struct alignas(line_bytes) Header {
  std::atomic<std::uint32_t> sequence;
  std::uint32_t consumed;
  std::uint32_t bytes;
  std::uint32_t lent;
  Signature signature;
  std::array<std::byte, 32> small_payload;
};
static_assert(sizeof(Header) == line_bytes);

constexpr std::size_t slot_bytes(const LinkShape& shape) {
  return sizeof(Header) + shape.frame_bytes;
}

constexpr std::size_t payload_offset(std::size_t bytes) {
  return bytes <= sizeof(Header::small_payload) ? offsetof(Header, small_payload) : sizeof(Header);
}

class RingLink final : public Link {
 public:
  RingLink(const LinkShape& shape, std::shared_ptr<std::byte> own_ring, RingPeer peer,
           const Device& device)
      : shape_(shape), own_ring_(std::move(own_ring)), peer_(std::move(peer)), device_(device) {}
  ~RingLink() override { close(); }

  std::byte* reserve(std::size_t bytes) override {
    if (is_full() && (read_peer_consumed(), is_full())) return nullptr;
    return out_ + payload_offset(bytes);
  }

  void commit(const Signature& signature, std::size_t bytes) override {
    publish(signature, bytes, false);
  }

  [[nodiscard]] bool sends_in_place(const std::byte* data, std::size_t bytes,
                                    bool may_lend) const override {
    return may_lend && device_.shared_offset(data, bytes) >= 0;
  }

  std::uint64_t send_in_place(const Frame& frame) override {
    const std::int64_t offset = device_.shared_offset(frame.data, frame.bytes);
    std::memcpy(out_ + offsetof(Header, small_payload), &offset, sizeof offset);
    publish(frame.signature, frame.bytes, true);
    return last_loan_ = sent_;
  }

  bool returned(std::uint64_t ticket) override {
    if (peer_consumed_ < ticket) read_peer_consumed();
    return peer_consumed_ >= ticket;
  }

  bool peek(Frame& frame) override {
    const auto& header = *reinterpret_cast<const Header*>(in_);
    if (header.sequence.load(std::memory_order_acquire) !=
        static_cast<std::uint32_t>(consumed_ + 1)) {
      return false;
    }
    note_peer_consumed(header.consumed);
    frame.signature = header.signature;
    frame.bytes = header.bytes;
    if (frame.bytes > shape_.frame_bytes) refuse("a frame that is larger than its slot");
    reading_loan_ = header.lent != 0;
    frame.data = reading_loan_ ? find_loan(header, frame.bytes) : in_ + payload_offset(frame.bytes);
    return true;
  }

  bool release() override {
    if (reading_loan_) {
      // Before the lender can know that the loan is back: so a close seen here is an early one.
      std::atomic_thread_fence(std::memory_order_acquire);
      if (peer_head().closed.load(std::memory_order_relaxed) != 0) return false;
    }
    own_head().consumed.store(++consumed_, std::memory_order_release);
    in_ = peer_.ring.get() + slot_offset(consumed_);
    unannounced_ = true;
    return true;
  }

  bool flush() override {
    if (unannounced_) announce();
    return returned(last_loan_);
  }

  void request_wake() override {
    own_head().wake_requests.fetch_add(1);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    // The peer may not be in a call at all. Once it knows, it makes room in the background.
    if (is_full() && rang_when_full_ != sent_) {
      rang_when_full_ = sent_;
      peer_.ring_doorbell();
    }
  }

  void close() override {
    if (own_head().closed.exchange(1) == 0) announce();
  }

  bool closed() override { return peer_head().closed.load(std::memory_order_acquire) != 0; }

 private:
  Head& own_head() { return *reinterpret_cast<Head*>(own_ring_.get()); }
  [[nodiscard]] const Head& peer_head() const {
    return *reinterpret_cast<const Head*>(peer_.ring.get());
  }

  [[nodiscard]] std::size_t slot_offset(std::uint64_t frames_before) const {
    return sizeof(Head) + ((frames_before & (shape_.frames - 1)) * slot_bytes(shape_));
  }

  [[nodiscard]] bool is_full() const { return sent_ - peer_consumed_ >= shape_.frames; }

  void read_peer_consumed() {
    note_peer_consumed(peer_head().consumed.load(std::memory_order_acquire));
  }

  /// Counters in the ring have 32 bits, and the one in a header may be out of date.
  void note_peer_consumed(std::uint32_t consumed) {
    const std::uint32_t gain = consumed - static_cast<std::uint32_t>(peer_consumed_);
    if (gain <= sent_ - peer_consumed_) peer_consumed_ += gain;
  }

  void publish(const Signature& signature, std::size_t bytes, bool lent) {
    auto& header = *reinterpret_cast<Header*>(out_);
    header.consumed = consumed_;
    header.bytes = bytes;
    header.lent = lent ? 1 : 0;
    header.signature = signature;
    header.sequence.store(++sent_, std::memory_order_release);
    out_ = own_ring_.get() + slot_offset(sent_);
    unannounced_ = true;
  }

  /// A sleeper counts its request and then looks; we have published and now read its count. With a
  /// fence on both sides, one of the two sees the other.
  void announce() {
    unannounced_ = false;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::uint32_t requests = peer_head().wake_requests.load(std::memory_order_relaxed);
    if (requests != requests_served_) {
      requests_served_ = requests;
      peer_.ring_doorbell();
    }
  }

  [[gnu::noinline]] const std::byte* find_loan(const Header& header, std::size_t bytes) {
    std::uint64_t offset = 0;
    std::memcpy(&offset, header.small_payload.data(), sizeof offset);
    if (offset > heap_bytes_ || bytes > heap_bytes_ - offset) {
      const std::size_t most = size_of_memory_file(peer_.heap_file);
      if (offset > most || bytes > most - offset) refuse("a loan outside its heap");
      const std::size_t wanted =
          std::min(most, std::bit_ceil(std::max(offset + bytes, std::size_t{64} << 20U)));
      heap_ = map_file(peer_.heap_file, wanted, Access::read);
      heap_bytes_ = wanted;
    }
    return heap_.get() + offset;
  }

  [[noreturn, gnu::noinline]] static void refuse(const char* what) {
    throw Error(ErrorKind::internal, std::string("a peer sent ") + what);
  }

  LinkShape shape_;
  std::shared_ptr<std::byte> own_ring_;
  RingPeer peer_;
  std::byte* out_ = own_ring_.get() + sizeof(Head);
  const std::byte* in_ = peer_.ring.get() + sizeof(Head);
  std::uint64_t sent_ = 0;
  std::uint64_t peer_consumed_ = 0;
  std::uint64_t consumed_ = 0;
  std::uint64_t last_loan_ = 0;
  std::uint32_t requests_served_ = 0;
  bool unannounced_ = false;
  bool reading_loan_ = false;
  std::uint64_t rang_when_full_ = 0;
  const Device& device_;
  std::shared_ptr<const std::byte> heap_;  // The start of the peer's, as far as loans have reached.
  std::size_t heap_bytes_ = 0;
};

}  // namespace

std::size_t ring_bytes(const LinkShape& shape) {
  return sizeof(Head) + (shape.frames * slot_bytes(shape));
}

std::unique_ptr<Link> make_ring_link(const LinkShape& shape, std::shared_ptr<std::byte> own_ring,
                                     RingPeer peer, const Device& device) {
  return std::make_unique<RingLink>(shape, std::move(own_ring), std::move(peer), device);
}

}  // namespace plait
