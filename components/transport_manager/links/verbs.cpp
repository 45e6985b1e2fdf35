// A frame is one RDMA write, from a slot of the outbox to the same slot of the peer's inbox. Every
// write says how many frames its sender has released, which is the credit for their slots; a
// *receipt* says only that. A *nudge* wakes a peer that is in no call, so that it makes room. A
// *close* travels behind the last frame.
//
// A queue pair says nothing when its peer goes away, so the link keeps the socket of the handshake,
// whose end does. An end that goes in good order first writes its *last word* there: how many
// frames it got. That stands in for acknowledgements which its queue pair can no longer repeat.

#include "components/transport_manager/links/verbs.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "components/transport_manager/links/verbs_wire.hpp"
#include "plait/error.hpp"
#include "platform/verbs/pinning_reserve.hpp"

namespace plait {
namespace {

using Message = VerbsWire::Message;

class VerbsLink final : public Link, private VerbsWire::Events {
 public:
  VerbsLink(std::unique_ptr<VerbsWire> wire, std::unique_ptr<Socket> socket, Scheduler& scheduler)
      : wire_(std::move(wire)),
        socket_(std::move(socket)),
        scheduler_(scheduler),
        frames_(wire_->shape().frames) {}
  ~VerbsLink() override { hang_up(); }

  std::byte* reserve(std::size_t /*bytes*/) override {
    if (!has_room()) poll();
    return has_room() ? wire_->outgoing(sent_) : nullptr;
  }

  void commit(const Signature& signature, std::size_t bytes) override {
    if (can_send()) wire_->send_frame(sent_, {signature, bytes}, announced_ = released_);
    ++sent_;
  }

  /// The adapter reads only registered memory, and a copy is cheaper than registering a frame.
  [[nodiscard]] bool sends_in_place(const std::byte* /*data*/, std::size_t /*bytes*/,
                                    bool /*may_lend*/) const override {
    return false;
  }

  std::uint64_t send_in_place(const Frame& frame) override {
    std::copy_n(frame.data, frame.bytes, wire_->outgoing(sent_));
    commit(frame.signature, frame.bytes);
    return sent_;
  }

  bool returned(std::uint64_t /*ticket*/) override { return true; }

  bool peek(Frame& frame) override {
    if (released_ == arrived_) poll();
    if (released_ == arrived_) return false;
    const VerbsWire::Header header = wire_->incoming_header(released_);
    if (header.bytes > wire_->shape().frame_bytes) refuse("a frame that is larger than its slot");
    frame = {header.signature, wire_->incoming(released_), header.bytes};
    return true;
  }

  bool release() override {
    ++released_;
    return true;
  }

  /// It does not wait for a receipt to complete: the adapter needs no help with that, and a peer
  /// that has all its frames is free to go.
  bool flush() override {
    if (owes_receipt() && notices_ >= frames_) poll();
    if (owes_receipt() && notices_ < frames_) notify(Message::receipt);
    if (delivered_ < sent_) poll();
    return delivered_ == sent_ && !owes_receipt();
  }

  void request_wake() override {
    if (hung_up_) return;
    wire_->request_wake();
    socket_->when_readable([&scheduler = scheduler_] { scheduler.ring(); });
    if (sent_ - credited_ == frames_ && nudged_at_ != sent_ && can_send() &&
        notices_ <= 2 * frames_) {
      nudged_at_ = sent_;
      notify(Message::nudge);
    }
  }

  void close() override {
    try {
      if (can_send()) notify(Message::close);
    } catch (const Error&) {
      hang_up();
    }
    closed_here_ = true;
  }

  bool closed() override {
    read_socket();
    poll();
    if (!socket_->ended().empty()) hang_up();
    return closed_there_ || hung_up_;
  }

  bool has_delivered() override {
    try {
      closed();
      return hung_up_ || delivered_ == sent_;
    } catch (const Error&) {
      return true;  // Waiting would not save anything.
    }
  }

 private:
  [[nodiscard]] bool can_send() const { return !closed_here_ && !hung_up_; }
  [[nodiscard]] bool has_room() const {
    return can_send() && sent_ - std::min(credited_, completed_) < frames_;
  }
  [[nodiscard]] bool owes_receipt() const {
    return announced_ != released_ && can_send() && !closed_there_;
  }

  void notify(Message message) {
    wire_->send_notice(message, announced_ = released_);
    ++notices_;
  }

  void poll() {
    if (hung_up_) return;
    try {
      wire_->poll(*this);
    } catch (...) {
      hang_up();
      throw;
    }
  }

  void on_arrival(VerbsWire::Label label) override {
    if (closed_there_) refuse("a message after its close");
    const auto news = static_cast<std::uint16_t>(label.released - credited_);
    if (news > sent_ - credited_) refuse("a receipt for frames that were not sent");
    credited_ += news;
    delivered_ = std::max(delivered_, credited_);
    if (label.message == Message::frame) {
      if (arrived_ - announced_ >= frames_) refuse("a frame for which it had no credit");
      ++arrived_;
    }
    closed_there_ = label.message == Message::close;
  }

  void on_completion(Message message) override {
    if (message == Message::frame) {
      delivered_ = std::max(delivered_, ++completed_);
    } else {
      --notices_;
    }
  }

  void on_peer_gone() override { hang_up(); }

  void read_socket() {
    while (const std::size_t bytes =
               socket_->read(std::span(heard_).subspan(heard_bytes_), nullptr))
      heard_bytes_ += bytes;
    std::uint64_t frames_got = 0;
    if (heard_bytes_ >= sizeof frames_got) std::memcpy(&frames_got, &heard_, sizeof frames_got);
    if (heard_bytes_ > sizeof frames_got || frames_got > sent_) refuse("a wrong last word");
    delivered_ = std::max(delivered_, frames_got);
  }

  /// Gives up the queue pair, and tells the peer. Frames that have come can still be read.
  void hang_up() noexcept {
    if (std::exchange(hung_up_, true)) return;
    const std::array<Socket::Bytes, 1> last_word{std::as_bytes(std::span(&arrived_, 1))};
    socket_->write(last_word, {});
    socket_->shut_down();
  }

  [[noreturn, gnu::noinline]] static void refuse(const char* what) {
    throw Error(ErrorKind::internal, std::string("a peer sent ") + what);
  }

  std::unique_ptr<VerbsWire> wire_;
  std::unique_ptr<Socket> socket_;
  Scheduler& scheduler_;
  std::uint32_t frames_;

  // Counts of outgoing frames.
  std::uint64_t sent_ = 0;
  std::uint64_t completed_ = 0;  // Their slots of the outbox are free.
  std::uint64_t credited_ = 0;   // Their slots of the peer's inbox are free.
  std::uint64_t delivered_ = 0;  // Known, in any way, to have reached the peer.
  std::uint64_t nudged_at_ = 0;

  // Counts of incoming frames.
  std::uint64_t arrived_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t announced_ = 0;

  std::uint32_t notices_ = 0;  // Not yet complete.
  bool closed_here_ = false;
  bool closed_there_ = false;
  bool hung_up_ = false;
  std::array<std::byte, sizeof(std::uint64_t) + 1> heard_{};  // One byte more shows any excess.
  std::size_t heard_bytes_ = 0;
};

class VerbsEnd final : public LinkEnd {
 public:
  VerbsEnd(std::unique_ptr<VerbsWire> wire, Scheduler& scheduler)
      : wire_(std::move(wire)), scheduler_(scheduler) {}

  Offer offer() override { return {.bytes = wire_->offer(), .descriptors = {}}; }

  void take(std::string_view offer, std::vector<Descriptor> /*descriptors*/) override {
    wire_->connect(offer);
  }

  std::unique_ptr<Link> finish(std::unique_ptr<Socket> socket) override {
    return std::make_unique<VerbsLink>(std::move(wire_), std::move(socket), scheduler_);
  }

 private:
  std::unique_ptr<VerbsWire> wire_;
  Scheduler& scheduler_;
};

class VerbsDriver final : public LinkDriver {
 public:
  VerbsDriver(Scheduler& scheduler, Network& network) : scheduler_(scheduler), network_(network) {}

  std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
    return std::make_unique<VerbsEnd>(
        std::make_unique<VerbsWire>(adapter_, shape, network_, scheduler_), scheduler_);
  }

  [[nodiscard]] const std::shared_ptr<const verbs::Adapter>& adapter() const { return adapter_; }

 private:
  Scheduler& scheduler_;
  Network& network_;
  std::shared_ptr<const verbs::Adapter> adapter_ =
      std::make_shared<verbs::Adapter>(verbs::PortSettings::from_environment());
};

}  // namespace

std::unique_ptr<LinkDriver> verbs_driver(const LinkServices& services) {
  return std::make_unique<VerbsDriver>(services.scheduler, services.network);
}

std::vector<std::shared_ptr<const void>> reserve_pinning(LinkDriver& driver,
                                                         std::span<const LinkShape> shapes) {
  const auto* own = dynamic_cast<VerbsDriver*>(&driver);
  if (own == nullptr) return std::vector<verbs::PinningReserve>(shapes.size());
  std::vector<std::size_t> sizes_bytes(shapes.size());
  std::ranges::transform(shapes, sizes_bytes.begin(), VerbsWire::pinned_bytes);
  return verbs::reserve_pinning(own->adapter(), sizes_bytes);
}

}  // namespace plait
