#include "components/transport_manager/links/ring_link.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstring>

#include "components/transport_manager/links/incoming_run.hpp"
#include "components/transport_manager/links/ring_layout.hpp"
#include "interfaces/collective/limits.hpp"
#include "plait/error.hpp"
#include "platform/os/memory.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {
namespace {

using namespace ring;

/// So many frames in a row, with none going back, are a *stream*.
constexpr std::uint64_t least_stream_frames = 32;
/// Of a stream's next frame. A longer copy fetches ahead by itself.
constexpr std::size_t most_prefetched_bytes = 32 * line_bytes;
/// Many times what a core takes to make a store visible to others.
constexpr std::chrono::microseconds store_delay{50};

void spin_for(std::chrono::microseconds time) {
  for (const auto end = std::chrono::steady_clock::now() + time;
       std::chrono::steady_clock::now() < end;)
    relax_cpu();
}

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
           const Heap& heap)
      : own_(*reinterpret_cast<Head*>(own_ring.get())),
        other_(*reinterpret_cast<Head*>(peer.ring.get())),
        frame_bytes_(shape.frame_bytes),
        buffers_(bit(shape.frames) - 1),
        cold_(buffers_),
        spare_keeps_(&own_ == &other_ ? 0 : shape.frames - guaranteed_frames),
        own_ring_(std::move(own_ring)),
        peer_(std::move(peer)),
        own_heap_(heap) {
    buffers_ |= buffers_ << peer_stock;
  }
  ~RingLink() override { close(); }

  std::byte* reserve(std::size_t bytes) override {
    if (is_full(bytes) && (read_receipt(), is_full(bytes))) return nullptr;
    if (bytes <= sizeof(Header::small_payload)) {
      reserved_ = in_header;
      return next_header().small_payload.data();
    }
    reserved_ = next_buffer();
    return buffer(reserved_);
  }

  void commit(const Signature& signature, std::size_t bytes) override {
    if (reserved_ != in_header) take_reserved();
    outgoing_run_ = {};
    publish(signature, bytes, reserved_);
  }

  [[nodiscard]] bool sends_in_place(const std::byte* data, std::size_t bytes,
                                    bool may_lend) const override {
    return may_lend && (is_in_run(data) || own_heap_.offset_of(data, bytes) >= 0);
  }

  std::uint64_t send_in_place(const Frame& frame) override {
    if (is_in_run(frame.data)) return send_unfilled(frame);
    const std::int64_t offset = own_heap_.offset_of(frame.data, frame.bytes);
    if (offset < 0) [[unlikely]] {
      // A fork on another thread has made the buffer private since `sends_in_place`.
      std::memcpy(reserve(frame.bytes), frame.data, frame.bytes);
      commit(frame.signature, frame.bytes);
      return last_loan_;
    }
    std::memcpy(next_header().small_payload.data(), &offset, sizeof offset);
    publish(frame.signature, frame.bytes, in_heap);
    return last_loan_ = sent_;
  }

  void will_send(std::span<const std::byte> run) override {
    if (peer_.memory && run.size() >= least_run_bytes && !has_filled_ &&
        own_heap_.offset_of(run.data(), run.size()) < 0) {
      outgoing_run_ = run;
    }
  }

  void will_receive(const Signature& call, std::span<std::byte> room) override {
    incoming_run_.expect(call, room);
  }

  bool returned(std::uint64_t ticket) override {
    if (acknowledged_ < ticket) read_receipt();
    return acknowledged_ >= ticket;
  }

  [[nodiscard]] bool has_notes() const override { return true; }

  void write_note(Note note, std::uint64_t value) override {
    own_.notes[static_cast<std::size_t>(note)].store(value, std::memory_order_release);
    unannounced_ = true;
  }

  [[nodiscard]] std::uint64_t read_note(Note note) const override {
    return other_.notes[static_cast<std::size_t>(note)].load(std::memory_order_acquire);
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
    } else if (is_buffer(reading_) && frame.bytes <= frame_bytes_) {
      reading_ ^= peer_stock;
      frame.data = buffer(reading_);
    } else if (reading_ == in_heap && frame.bytes <= frame_bytes_) {
      frame.data = find_loan(header, frame.bytes);
    } else {
      frame.data = fetch(header, frame);
    }
    reading_bytes_ = frame.bytes;
    return frame.data != nullptr;
  }

  bool release() override {
    if (reading_ > in_header) {
      // Before the lender can know that the loan is back: so a close seen here is an early one.
      std::atomic_thread_fence(std::memory_order_acquire);
      if (other_.closed.load(std::memory_order_relaxed) != 0) return false;
    }
    incoming_run_.advance(reading_bytes_);
    const bool keep = reading_ < in_header && spare_keeps_ > 0;
    if (keep) {
      --spare_keeps_;
      warm_ |= bit(warmest_ = reading_);
    }
    receipt_ = {receipt_.consumed + 1, receipt_.kept << 1U | (keep ? 1U : 0U)};
    // Headers are plenty, so a peer that is awake can wait to hear of those that held nothing else.
    if (reading_ != in_header || receipt_.consumed % (header_count / 2) == 0 ||
        other_.wake_requests.load(std::memory_order_relaxed) != requests_served_) {
      own_.receipt.store(receipt_, std::memory_order_release);
      unannounced_ = true;
    }
    if (++unanswered_ >= least_stream_frames) read_ahead();
    return true;
  }

  bool flush() override {
    if (unannounced_) announce();
    return returned(last_loan_);
  }

  void request_wake() override {
    own_.wake_requests.fetch_add(1);
    unanswered_ = 0;
    const bool was_streaming = own_.streams.exchange(0) != 0;
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (was_streaming) spin_for(store_delay);
    // The peer may not be in a call at all. Once it knows, it makes room in the background.
    if (is_full(frame_bytes_) && rang_when_full_ != sent_) {
      rang_when_full_ = sent_;
      peer_.ring_doorbell();
    }
  }

  void close() override {
    incoming_run_ = {};
    if (own_.closed.exchange(1) == 0) announce();
  }

  bool closed() override {
    return other_.closed.load(std::memory_order_acquire) != 0 ||
           (peer_.vital_sign && !peer_.vital_sign->is_held());
  }

 private:
  Header& next_header() { return own_.headers[sent_ % header_count]; }

  /// One must be free.
  [[nodiscard]] Place next_buffer() const {
    return (warm_ & bit(warmest_)) != 0 ? warmest_ : std::countr_zero(warm_ != 0 ? warm_ : cold_);
  }

  std::byte* buffer(Place place) {
    auto* stock = reinterpret_cast<std::byte*>(place < peer_stock ? &own_ + 1 : &other_ + 1);
    return stock + (place % peer_stock * frame_bytes_);
  }

  [[nodiscard]] bool is_buffer(Place place) const {
    return place < in_header && (buffers_ & bit(place)) != 0;
  }

  void take_reserved() {
    warm_ &= ~bit(reserved_);
    cold_ &= ~bit(reserved_);
  }

  [[nodiscard]] bool is_full(std::size_t bytes) const {
    return sent_ - acknowledged_ >= header_count ||
           (bytes > sizeof(Header::small_payload) && (warm_ | cold_) == 0);
  }

  void read_receipt() {
    // In this order: once the peer cannot fetch, its receipt stands still until we have filled.
    const bool must_fill = !has_filled_ && other_.cannot_fetch.load(std::memory_order_acquire) != 0;
    note(other_.receipt.load(std::memory_order_acquire));
    if (must_fill) fill();
  }

  /// A receipt counts in 32 bits, and the one in a header may be out of date.
  void note(Receipt receipt) {
    std::uint32_t news = receipt.consumed - static_cast<std::uint32_t>(acknowledged_);
    if (news > sent_ - acknowledged_) return;
    while (news-- > 0) {
      const Place place = in_flight_[acknowledged_++ % header_count] & ~unfilled;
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
    if (other_.streams.load(std::memory_order_relaxed) != 0) write_ahead(bytes, place);
    unannounced_ = true;
    unanswered_ = 0;
  }

  /// Stores leave a core in order, so one that waits for its line holds up the calls after it.
  void write_ahead(std::size_t bytes, Place place) {
    constexpr std::uint64_t headers_ahead = 3;
    if (const std::uint64_t later = sent_ + headers_ahead; later - acknowledged_ < header_count)
      prefetch_for_write(&own_.headers[later % header_count]);
    if (place >= in_header || bytes > most_prefetched_bytes || (warm_ | cold_) == 0) return;
    const std::byte* next = buffer(next_buffer());
    for (std::size_t line = 0; line < bytes; line += line_bytes) prefetch_for_write(next + line);
  }

  /// In an exchange, this would take lines from the peer just before it writes them.
  void read_ahead() {
    if (unanswered_ == least_stream_frames) own_.streams.store(1, std::memory_order_relaxed);
    __builtin_prefetch(&other_.headers[(receipt_.consumed + 1) % header_count]);
    const Header& next = other_.headers[receipt_.consumed % header_count];
    if (reading_ == in_header ||
        next.sequence.load(std::memory_order_acquire) != receipt_.consumed + 1)
      return;
    const auto place = static_cast<Place>(next.bytes_and_place);
    const std::size_t bytes =
        std::min<std::size_t>(next.bytes_and_place >> 8U, most_prefetched_bytes);
    for (std::size_t line = 0; is_buffer(place) && line < bytes; line += line_bytes)
      __builtin_prefetch(buffer(place ^ peer_stock) + line);
  }

  /// A sleeper counts its request and then looks; we have published and now read its count. With a
  /// fence on both sides, one of the two sees the other. A fence waits for the line that the peer
  /// polls, so the reader of a stream lets us do without, and waits for our stores instead.
  void announce() {
    unannounced_ = false;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (other_.streams.load(std::memory_order_relaxed) == 0)
      std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::uint32_t requests = other_.wake_requests.load(std::memory_order_relaxed);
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

  [[nodiscard]] bool is_in_run(const std::byte* data) const {
    return !outgoing_run_.empty() && data == outgoing_run_.data();
  }

  std::uint64_t send_unfilled(const Frame& frame) {
    const Run run{reinterpret_cast<std::uintptr_t>(frame.data), outgoing_run_.size()};
    std::memcpy(next_header().small_payload.data(), &run, sizeof run);
    unfilled_frames_[sent_ % header_count] = {frame.data, frame.bytes};
    outgoing_run_ = outgoing_run_.subspan(frame.bytes);
    take_reserved();
    publish(frame.signature, frame.bytes, reserved_ | unfilled);
    return last_loan_ = sent_;
  }

  [[gnu::noinline]] void fill() {
    if (own_.closed.load(std::memory_order_relaxed) != 0) return;
    for (std::uint64_t frame = acknowledged_; frame < sent_; ++frame) {
      if (const Place place = in_flight_[frame % header_count]; (place & unfilled) != 0)
        std::ranges::copy(unfilled_frames_[frame % header_count], buffer(place & ~unfilled));
    }
    outgoing_run_ = {};
    has_filled_ = true;
    own_.has_filled.store(1, std::memory_order_release);
    announce();
  }

  /// The bytes of an unfilled frame, or null while they are in neither end's hands.
  [[gnu::noinline]] const std::byte* fetch(const Header& header, const Frame& frame) {
    if (!is_buffer(reading_ ^ unfilled) || frame.bytes > frame_bytes_ || !peer_.memory)
      refuse("a frame that does not fit where it is");
    if (const std::byte* fetched = incoming_run_.find(frame.bytes)) return fetched;
    std::byte* own_buffer = buffer(reading_ ^ unfilled ^ peer_stock);
    if (own_.cannot_fetch.load(std::memory_order_relaxed) == 0) {
      Run run{};
      std::memcpy(&run, header.small_payload.data(), sizeof run);
      // A dead peer's number may have gone to another process.
      if (incoming_run_.fetch(*peer_.memory, run, frame, own_buffer) && !closed())
        return incoming_run_.find(frame.bytes);
      incoming_run_ = {};
      own_.cannot_fetch.store(1, std::memory_order_release);
      announce();
    }
    return other_.has_filled.load(std::memory_order_acquire) != 0 ? own_buffer : nullptr;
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
  std::uint64_t unanswered_ = 0;  // Frames consumed since this end last sent or slept.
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

  IncomingRun incoming_run_;
  std::size_t reading_bytes_ = 0;
  std::span<const std::byte> outgoing_run_;  // From the next frame on.
  bool has_filled_ = false;
  std::array<std::span<const std::byte>, header_count> unfilled_frames_;

  std::uint64_t rang_when_full_ = 0;
  std::shared_ptr<std::byte> own_ring_;
  RingPeer peer_;
  const Heap& own_heap_;
  std::shared_ptr<const std::byte> heap_;  // The start of the peer's, as far as loans have reached.
  std::size_t heap_bytes_ = 0;
};

}  // namespace

std::size_t ring_bytes(const LinkShape& shape) {
  return sizeof(Head) + (shape.frames * shape.frame_bytes);
}

std::unique_ptr<Link> make_ring_link(const LinkShape& shape, std::shared_ptr<std::byte> own_ring,
                                     RingPeer peer, const Heap& heap) {
  return std::make_unique<RingLink>(shape, std::move(own_ring), std::move(peer), heap);
}

}  // namespace plait
