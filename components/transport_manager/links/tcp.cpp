// Frames on a byte stream, each after a header. Small ones gather until the next flush, so a step's
// frames to one peer cost one system call. Large ones go to the kernel from where they are, and
// only what it does not take is copied. The buffers grow with the frames that really come.

#include <array>
#include <cstring>
#include <utility>

#include "components/transport_manager/links/drivers.hpp"
#include "plait/error.hpp"
#include "platform/net/byte_queue.hpp"
#include "platform/net/tls/record_socket.hpp"

namespace plait {
namespace {

struct Header {
  Signature signature;
  std::uint64_t bytes;
};

/// Less than this is worth gathering, on either side.
constexpr std::size_t batch_bytes = std::size_t{16} << 10U;

class TcpLink final : public Link {
 public:
  TcpLink(const LinkShape& shape, std::unique_ptr<Socket> socket, Scheduler& scheduler)
      : frame_bytes_(shape.frame_bytes), socket_(std::move(socket)), scheduler_(scheduler) {}

  std::byte* reserve(std::size_t bytes) override {
    if (unsent_frames_ >= guaranteed_frames && unsent_.size() >= batch_bytes && !write_out())
      return nullptr;
    return unsent_.room(sizeof(Header) + bytes).data() + sizeof(Header);
  }

  void commit(const Signature& signature, std::size_t bytes) override {
    const Header header{signature, bytes};
    std::memcpy(unsent_.room(sizeof header + bytes).data(), &header, sizeof header);
    unsent_.grow(sizeof header + bytes);
    ++unsent_frames_;
    if (unsent_.size() >= batch_bytes) write_out();
  }

  [[nodiscard]] bool sends_in_place(const std::byte* /*data*/, std::size_t bytes,
                                    bool /*may_lend*/) const override {
    return bytes >= batch_bytes;
  }

  std::uint64_t send_in_place(const Frame& frame) override {
    const Header header{frame.signature, frame.bytes};
    unsent_.append(std::as_bytes(std::span(&header, 1)));
    const std::array pieces{unsent_.bytes(), std::span(frame.data, frame.bytes)};
    const std::size_t written = socket_->write(pieces, {});
    const std::size_t of_queue = std::min(written, unsent_.size());
    unsent_.drop(of_queue);
    unsent_frames_ = unsent_.empty() ? 0 : unsent_frames_;
    unsent_.append(pieces[1].subspan(written - of_queue));
    unsent_frames_ += unsent_.empty() ? 0 : 1;
    return 0;
  }

  bool returned(std::uint64_t /*ticket*/) override { return true; }

  bool peek(Frame& frame) override {
    while (missing_bytes() > 0) {
      // Up to the next header at most, if the frame is large, so that little ever needs moving up.
      const std::size_t missing = missing_bytes();
      const std::size_t wanted =
          (received_.size() < sizeof(Header) ? batch_bytes : missing) + sizeof(Header);
      const std::size_t read = socket_->read(received_.room(wanted), nullptr);
      if (read == 0 && socket_->ended() == tls::was_altered)
        throw Error(ErrorKind::system, socket_->ended());
      if (read == 0) return false;
      received_.grow(read);
    }
    const Header header = first_header();
    frame = {header.signature, received_.bytes().data() + sizeof header, header.bytes};
    return true;
  }

  bool release() override {
    received_.drop(sizeof(Header) + first_header().bytes);
    return true;
  }

  bool flush() override { return write_out(); }

  void request_wake() override {
    const auto ring = [&scheduler = scheduler_] { scheduler.ring(); };
    // A frame that waits for a later step would otherwise ring for ever; so would a socket that has
    // ended.
    if (Frame frame; !peek(frame) && socket_->ended().empty()) socket_->when_readable(ring);
    if (!flush() && !socket_->broken()) socket_->when_writable(ring);
  }

  void close() override {
    if (std::exchange(closing_, true)) return;
    write_out();
    socket_->shut_down();
  }

  bool closed() override {
    Frame frame;
    const bool has_frame = peek(frame);
    return !socket_->ended().empty() || (socket_->broken() && has_frame);
  }

  /// Closing a socket that has unread bytes resets it, and that drops what is still on its way.
  bool has_delivered() override {
    received_.drop(received_.size());
    socket_->read(received_.room(batch_bytes), nullptr);
    return socket_->unconfirmed_bytes() == 0 || !socket_->ended().empty();
  }

 private:
  bool write_out() {
    if (unsent_.empty()) return true;
    const std::array pieces{unsent_.bytes()};
    unsent_.drop(socket_->write(pieces, {}));
    if (unsent_.empty()) unsent_frames_ = 0;
    return unsent_.empty();
  }

  [[nodiscard]] Header first_header() const {
    Header header{};
    std::memcpy(&header, received_.bytes().data(), sizeof header);
    if (header.bytes > frame_bytes_)
      throw Error(ErrorKind::internal, "a peer sent a frame that is larger than agreed");
    return header;
  }

  /// Of the first frame, as far as it is known.
  [[nodiscard]] std::size_t missing_bytes() const {
    const std::size_t needed =
        sizeof(Header) + (received_.size() < sizeof(Header) ? 0 : first_header().bytes);
    return needed - std::min(needed, received_.size());
  }

  std::size_t frame_bytes_;
  std::unique_ptr<Socket> socket_;
  Scheduler& scheduler_;
  ByteQueue unsent_;
  std::uint32_t unsent_frames_ = 0;  // At most.
  ByteQueue received_;
  bool closing_ = false;
};

class TcpEnd final : public LinkEnd {
 public:
  TcpEnd(const LinkShape& shape, Scheduler& scheduler) : shape_(shape), scheduler_(scheduler) {}

  Offer offer() override {
    return {.bytes = std::to_string(shape_.frame_bytes), .descriptors = {}};
  }

  void take(std::string_view theirs, std::vector<Descriptor> /*descriptors*/) override {
    if (theirs != offer().bytes)
      throw Error(ErrorKind::internal, "a peer offered frames of another size");
  }

  std::unique_ptr<Link> finish(std::unique_ptr<Socket> socket) override {
    return std::make_unique<TcpLink>(shape_, std::move(socket), scheduler_);
  }

 private:
  LinkShape shape_;
  Scheduler& scheduler_;
};

class TcpDriver final : public LinkDriver {
 public:
  explicit TcpDriver(Scheduler& scheduler) : scheduler_(scheduler) {}

  std::unique_ptr<LinkEnd> begin(const LinkShape& shape) override {
    return std::make_unique<TcpEnd>(shape, scheduler_);
  }

 private:
  Scheduler& scheduler_;
};

}  // namespace

std::unique_ptr<LinkDriver> tcp_driver(const LinkServices& services) {
  return std::make_unique<TcpDriver>(services.scheduler);
}

}  // namespace plait
