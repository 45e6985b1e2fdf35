#include "platform/net/system_socket.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <system_error>

#include "platform/os/system_error.hpp"

namespace plait {
namespace {

constexpr std::size_t most_descriptors = 4;
constexpr std::size_t most_pieces = 4;

struct alignas(cmsghdr) ControlRoom {
  std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> bytes;
};

bool would_block() { return errno == EAGAIN || errno == EINTR; }

/// That is this machine's doing, and must not look like the peer's death.
bool is_refused() {
  return errno == EPERM || errno == ENOSYS || errno == ENOBUFS || errno == ENOMEM;
}

class SystemSocket final : public Socket {
 public:
  SystemSocket(std::shared_ptr<Reactor> reactor, UninheritedSocket socket, bool is_unix,
               std::string ended)
      : socket_(std::move(socket)),
        is_unix_(is_unix),
        watch_(std::move(reactor), socket_.get()),
        ended_(std::move(ended)) {
    if (!ended_.empty()) write_error_ = EPIPE;
  }

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* descriptors) override {
    if (!ended_.empty() || into.empty()) return 0;
    iovec piece{.iov_base = into.data(), .iov_len = into.size()};
    ControlRoom control;
    msghdr message{};
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    // gVisor refuses a TCP read that asks for descriptors.
    const bool takes_descriptors = is_unix_ && descriptors != nullptr;
    if (takes_descriptors) {
      message.msg_control = &control;
      message.msg_controllen = sizeof control;
    }
    const ssize_t bytes =
        ::recvmsg(socket_.get(), &message, takes_descriptors ? MSG_CMSG_CLOEXEC : 0);
    if (bytes < 0 && is_refused()) throw_system_error("read from a socket");
    if (bytes <= 0) {
      if (bytes == 0 || !would_block()) ended_ = describe_end(bytes == 0 ? 0 : errno);
      return 0;
    }
    if (takes_descriptors) take_descriptors(message, *descriptors);
    return static_cast<std::size_t>(bytes);
  }

  std::size_t write(std::span<const Bytes> pieces, std::span<const int> descriptors) override {
    if (broken()) return 0;
    std::array<iovec, most_pieces> vectors{};
    msghdr message{};
    message.msg_iov = vectors.data();
    for (const Bytes piece : pieces.first(std::min(pieces.size(), most_pieces))) {
      vectors[message.msg_iovlen++] = {const_cast<std::byte*>(piece.data()), piece.size()};
    }
    ControlRoom control{};
    if (!descriptors.empty()) {
      const std::size_t length = std::min(descriptors.size(), most_descriptors) * sizeof(int);
      message.msg_control = &control;
      message.msg_controllen = CMSG_SPACE(length);
      cmsghdr* header = CMSG_FIRSTHDR(&message);
      header->cmsg_level = SOL_SOCKET;
      header->cmsg_type = SCM_RIGHTS;
      header->cmsg_len = CMSG_LEN(length);
      std::memcpy(CMSG_DATA(header), descriptors.data(), length);
    }
    const ssize_t bytes = ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (bytes < 0 && errno == ETOOMANYREFS) throw_system_error("pass shared memory", EMFILE);
    if (bytes < 0 && is_refused()) throw_system_error("write to a socket");
    if (bytes < 0 && !would_block()) write_error_ = errno;
    return static_cast<std::size_t>(std::max<ssize_t>(bytes, 0));
  }

  [[nodiscard]] const std::string& ended() const override { return ended_; }
  [[nodiscard]] bool broken() const override { return write_error_ != 0; }
  void shut_down() override { ::shutdown(socket_.get(), SHUT_WR); }

  [[nodiscard]] std::size_t unconfirmed_bytes() const override {
    int bytes = 0;
    return ::ioctl(socket_.get(), SIOCOUTQ, &bytes) == 0 ? bytes : 0;
  }

  void when_readable(ReadyHandler handler) override { watch_.when_readable(std::move(handler)); }
  void when_writable(ReadyHandler handler) override { watch_.when_writable(std::move(handler)); }

 private:
  /// The kernel reports an error once, and a write may have been the one to hear it.
  [[nodiscard]] std::string describe_end(int read_error) const {
    const int error = write_error_ != 0 && write_error_ != EPIPE ? write_error_ : read_error;
    return error == 0 ? "the connection was closed" : std::generic_category().message(error);
  }

  static void take_descriptors(msghdr& message, std::vector<Descriptor>& descriptors) {
    const cmsghdr* header = CMSG_FIRSTHDR(&message);
    if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
      for (std::size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
        descriptors.emplace_back(number);
      }
    }
    if ((message.msg_flags & MSG_CTRUNC) != 0) throw_system_error("receive shared memory", EMFILE);
  }

  UninheritedSocket socket_;
  bool is_unix_;
  Watch watch_;
  std::string ended_;
  int write_error_ = 0;
};

}  // namespace

std::unique_ptr<Socket> make_system_socket(std::shared_ptr<Reactor> reactor,
                                           UninheritedSocket socket, bool is_unix,
                                           std::string ended) {
  return std::make_unique<SystemSocket>(std::move(reactor), std::move(socket), is_unix,
                                        std::move(ended));
}

}  // namespace plait
