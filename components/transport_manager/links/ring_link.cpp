// Each end has a head, a ring of headers, and a stock of buffers.
//
// A header is one cache line. Its sequence number is written last, and is what the reader polls. A
// small payload rides in that same line, so a small frame costs one cache miss. A larger one is in
// a buffer that the header names, or it is *lent*: the header has its offset in the writer's heap.
//
// Buffers change hands. A core that has just read a buffer has its lines, and on CPUs that move a
// modified line to its reader, it can then write them without asking any other cache. So a receiver
// *keeps* the buffers that it gets and sends its own frames in them, which halves the coherence
// traffic of an exchange. It gives a buffer back only where the sender would otherwise run short.
//
// A *receipt* says how many frames an end has consumed, and which of the latest it kept. Each
// header carries one, so in an exchange neither end ever reads the one in the other's head.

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
/// CPUs fetch lines in pairs, so what different cores are busy with stays this far apart.
constexpr std::size_t pair_bytes = 2 * line_bytes;
constexpr std::uint32_t header_count = 16;

struct alignas(8) Receipt {
  std::uint32_t consumed = 0;
  std::uint32_t kept = 0;  // Bit 0 is for the latest frame.
};

/// Where a payload is: in a buffer of the writer's stock, from 0; of the reader's, from
/// `peer_stock`; or one of the last two.
using Place = std::uint8_t;
constexpr Place peer_stock = 16;
constexpr Place in_header = 32;
constexpr Place in_heap = 33;

struct alignas(pair_bytes) Header {
  Receipt receipt;
  std::atomic<std::uint32_t> sequence;
  std::uint32_t bytes_and_place;
  Signature signature;
  std::array<std::byte, 32> small_payload;
};
static_assert(offsetof(Header, small_payload) + sizeof(Header::small_payload) == line_bytes);

struct Head {
  alignas(pair_bytes) std::atomic<Receipt> receipt;
  alignas(pair_bytes) std::atomic<std::uint32_t> wake_requests;
  std::atomic<std::uint32_t> closed;
  std::array<Header, header_count> headers;
};
static_assert(std::atomic<Receipt>::is_always_lock_free);

constexpr std::uint32_t bit(Place buffer) { return 1U << buffer; }

void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
  // The builtin would need a compiler flag for this. CPUs without the instruction ignore it.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

class RingLink final : public Link {
 public:
  RingLink(const LinkShape& shape, std::shared_ptr<std::byte> own_ring, RingPeer peer,
           const Device& device)
      : own_(*reinterpret_cast<Head*>(own_ring.get())),
        other_(*reinterpret_cast<Head*>(peer.ring.get())),
        frame_bytes_(shape.frame_bytes),
        buffers_(bit(shape.frames) - 1),
        cold_(buffers_),
        spare_keeps_(&own_ == &other_ ? 0 : shape.frames - guaranteed_frames),
        own_ring_(std::move(own_ring)),
        peer_(std::move(peer)),
        device_(device) {
    buffers_ |= buffers_ << peer_stock;
  }
  ~RingLink() override { close(); }

  std::byte* reserve(std::size_t bytes) override {
    if (is_full(bytes) && (read_receipt(), is_full(bytes))) return nullptr;
    if (bytes <= sizeof(Header::small_payload)) {
      reserved_ = in_header;
      return next_header().small_payload.data();
    }
    reserved_ =
        (warm_ & bit(warmest_)) != 0 ? warmest_ : std::countr_zero(warm_ != 0 ? warm_ : cold_);
    return buffer(reserved_);
  }

  void commit(const Signature& signature, std::size_t bytes) override {
    if (reserved_ != in_header) {
      warm_ &= ~bit(reserved_);
      cold_ &= ~bit(reserved_);
    }
    publish(signature, bytes, reserved_);
  }

  [[nodiscard]] bool sends_in_place(const std::byte* data, std::size_t bytes,
                                    bool may_lend) const override {
    return may_lend && device_.shared_offset(data, bytes) >= 0;
  }

  std::uint64_t send_in_place(const Frame& frame) override {
    const std::int64_t offset = device_.shared_offset(frame.data, frame.bytes);
    std::memcpy(next_header().small_payload.data(), &offset, sizeof offset);
    publish(frame.signature, frame.bytes, in_heap);
    return last_loan_ = sent_;
  }

  bool returned(std::uint64_t ticket) override {
    if (acknowledged_ < ticket) read_receipt();
    return acknowledged_ >= ticket;
  }

  bool peek(Frame& frame) override {
    const Header& header = other_.headers[receipt_.consumed % header_count];
    if (header.sequence.load(std::memory_order_acquire) != receipt_.consumed + 1) return false;
    const std::uint32_t bytes_and_place = header.bytes_and_place;
    frame.signature = header.signature;
    frame.bytes = bytes_and_place >> 8U;
    reading_ = static_cast<Place>(bytes_and_place);
    note(header.receipt);
    if (reading_ == in_header && frame.bytes <= sizeof header.small_payload) {
      frame.data = header.small_payload.data();
    } else if (reading_ < in_header && (buffers_ & bit(reading_)) != 0 &&
               frame.bytes <= frame_bytes_) {
      reading_ ^= peer_stock;
      frame.data = buffer(reading_);
    } else {
      frame.data = find_loan(header, frame.bytes);
    }
    return true;
  }

  bool release() override {
    if (reading_ == in_heap) {
      // Before the lender can know that the loan is back: so a close seen here is an early one.
      std::atomic_thread_fence(std::memory_order_acquire);
      if (other_.closed.load(std::memory_order_relaxed) != 0) return false;
    }
    const bool keep = reading_ < in_header && spare_keeps_ > 0;
    if (keep) {
      --spare_keeps_;
      warm_ |= bit(warmest_ = reading_);
    }
    receipt_ = {receipt_.consumed + 1, receipt_.kept << 1U | (keep ? 1U : 0U)};
    own_.receipt.store(receipt_, std::memory_order_release);
    unannounced_ = true;
    return true;
  }

  bool flush() override {
    if (unannounced_) announce();
    return returned(last_loan_);
  }

  void request_wake() override {
    own_.wake_requests.fetch_add(1);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    // The peer may not be in a call at all. Once it knows, it makes room in the background.
    if (is_full(frame_bytes_) && rang_when_full_ != sent_) {
      rang_when_full_ = sent_;
      peer_.ring_doorbell();
    }
  }

  void close() override {
    if (own_.closed.exchange(1) == 0) announce();
  }

  bool closed() override {
    return other_.closed.load(std::memory_order_acquire) != 0 ||
           (peer_.vital_sign && !peer_.vital_sign->is_held());
  }

 private:
  Header& next_header() { return own_.headers[sent_ % header_count]; }

  std::byte* buffer(Place place) {
    auto* stock = reinterpret_cast<std::byte*>(place < peer_stock ? &own_ + 1 : &other_ + 1);
    return stock + (place % peer_stock * frame_bytes_);
  }

  [[nodiscard]] bool is_full(std::size_t bytes) const {
    return sent_ - acknowledged_ >= header_count ||
           (bytes > sizeof(Header::small_payload) && (warm_ | cold_) == 0);
  }

  void read_receipt() { note(other_.receipt.load(std::memory_order_acquire)); }

  /// A receipt counts in 32 bits, and the one in a header may be out of date.
  void note(Receipt receipt) {
    std::uint32_t news = receipt.consumed - static_cast<std::uint32_t>(acknowledged_);
    if (news > sent_ - acknowledged_) return;
    while (news-- > 0) {
      const Place place = in_flight_[acknowledged_++ % header_count];
      if (place >= in_header) continue;
      if ((receipt.kept >> news & 1U) != 0) {
        ++spare_keeps_;
      } else {
        cold_ |= bit(place);
      }
    }
  }

  void publish(const Signature& signature, std::size_t bytes, Place place) {
    Header& header = next_header();
    in_flight_[sent_ % header_count] = place;
    header.receipt = receipt_;
    header.bytes_and_place = bytes << 8U | place;
    header.signature = signature;
    header.sequence.store(++sent_, std::memory_order_release);
    // Taking the next line from the peer's cache now hides that behind the wait for its answer.
    prefetch_for_write(&next_header());
    unannounced_ = true;
  }

  /// A sleeper counts its request and then looks; we have published and now read its count. With a
  /// fence on both sides, one of the two sees the other.
  void announce() {
    unannounced_ = false;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::uint32_t requests = other_.wake_requests.load(std::memory_order_relaxed);
    if (requests != requests_served_) {
      requests_served_ = requests;
      peer_.ring_doorbell();
    }
  }

  [[gnu::noinline]] const std::byte* find_loan(const Header& header, std::size_t bytes) {
    if (reading_ != in_heap || bytes > frame_bytes_)
      refuse("a frame that does not fit where it is");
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

  Head& own_;
  Head& other_;
  std::size_t frame_bytes_;
  std::uint64_t sent_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t last_loan_ = 0;
  Receipt receipt_;
  std::uint32_t requests_served_ = 0;
  bool unannounced_ = false;
  Place reserved_ = in_header;
  Place reading_ = in_header;
  std::array<Place, header_count> in_flight_{};

  // Sets of buffers: all there are, and the free ones that came with a frame or came back.
  std::uint32_t buffers_;
  std::uint32_t warm_ = 0;
  std::uint32_t cold_;
  Place warmest_ = 0;
  /// How many more this end may keep, and still leave the peer its guaranteed frames.
  std::uint32_t spare_keeps_;

  std::uint64_t rang_when_full_ = 0;
  std::shared_ptr<std::byte> own_ring_;
  RingPeer peer_;
  const Device& device_;
  std::shared_ptr<const std::byte> heap_;  // The start of the peer's, as far as loans have reached.
  std::size_t heap_bytes_ = 0;
};

}  // namespace

std::size_t ring_bytes(const LinkShape& shape) {
  return sizeof(Head) + (shape.frames * shape.frame_bytes);
}

std::unique_ptr<Link> make_ring_link(const LinkShape& shape, std::shared_ptr<std::byte> own_ring,
                                     RingPeer peer, const Device& device) {
  return std::make_unique<RingLink>(shape, std::move(own_ring), std::move(peer), device);
}

}  // namespace plait
