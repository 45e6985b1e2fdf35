#include "platform/sockets.hpp"

#include <fmt/format.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <system_error>

#include "plait/error.hpp"
#include "platform/system_error.hpp"

namespace plait {
namespace {

constexpr std::size_t most_descriptors = 4;
constexpr std::size_t most_pieces = 4;

struct alignas(cmsghdr) ControlRoom {
  std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> bytes;
};

bool would_block() { return errno == EAGAIN || errno == EINTR; }

class SystemSocket final : public Socket {
 public:
  SystemSocket(std::shared_ptr<Reactor> reactor, Descriptor socket, std::string ended = {})
      : socket_(std::move(socket)),
        watch_(std::move(reactor), socket_.get()),
        ended_(std::move(ended)) {
    broken_ = !ended_.empty();
  }

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* descriptors) override {
    if (!ended_.empty() || into.empty()) return 0;
    iovec piece{.iov_base = into.data(), .iov_len = into.size()};
    ControlRoom control;
    msghdr message{};
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    if (descriptors != nullptr) {
      message.msg_control = &control;
      message.msg_controllen = sizeof control;
    }
    const ssize_t bytes = ::recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC);
    if (bytes <= 0) {
      if (bytes == 0) ended_ = "the connection was closed";
      if (bytes < 0 && !would_block()) ended_ = std::generic_category().message(errno);
      return 0;
    }
    if (descriptors != nullptr) take_descriptors(message, *descriptors);
    return static_cast<std::size_t>(bytes);
  }

  std::size_t write(std::span<const Bytes> pieces, std::span<const int> descriptors) override {
    if (broken_) return 0;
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
    if (bytes < 0 && !would_block()) broken_ = true;
    return static_cast<std::size_t>(std::max<ssize_t>(bytes, 0));
  }

  [[nodiscard]] const std::string& ended() const override { return ended_; }
  [[nodiscard]] bool broken() const override { return broken_; }
  void shut_down() override { ::shutdown(socket_.get(), SHUT_WR); }

  [[nodiscard]] std::size_t unconfirmed_bytes() const override {
    int bytes = 0;
    return ::ioctl(socket_.get(), SIOCOUTQ, &bytes) == 0 ? bytes : 0;
  }

  void when_readable(ReadyHandler handler) override { watch_.when_readable(std::move(handler)); }
  void when_writable(ReadyHandler handler) override { watch_.when_writable(std::move(handler)); }

 private:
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

  Descriptor socket_;
  Watch watch_;
  std::string ended_;
  bool broken_ = false;
};

bool is_same_user(int socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
         peer.uid == ::geteuid();
}

class SystemListener final : public Listener {
 public:
  SystemListener(std::shared_ptr<Reactor> reactor, Descriptor socket, std::string address)
      : reactor_(std::move(reactor)),
        socket_(std::move(socket)),
        watch_(reactor_, socket_.get()),
        address_(std::move(address)) {}

  [[nodiscard]] const std::string& address() const override { return address_; }

  std::unique_ptr<Socket> accept() override {
    while (true) {
      Descriptor socket(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!socket && (would_block() || errno == ECONNABORTED)) return nullptr;
      if (!socket) throw_system_error("accept a connection");
      if (is_same_user(socket.get()))
        return std::make_unique<SystemSocket>(reactor_, std::move(socket));
    }
  }

  void when_readable(ReadyHandler handler) override { watch_.when_readable(std::move(handler)); }

 private:
  std::shared_ptr<Reactor> reactor_;
  Descriptor socket_;
  Watch watch_;
  std::string address_;
};

struct SocketAddress {
  sockaddr_un storage{};
  socklen_t length = 0;

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

SocketAddress parse_address(const std::string& text) {
  constexpr std::string_view scheme = "unix:";
  SocketAddress address;
  if (!text.starts_with(scheme) || text.size() - scheme.size() >= sizeof address.storage.sun_path) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("\"{}\" is not an address of the form unix:NAME", text));
  }
  address.storage.sun_family = AF_UNIX;
  const std::size_t name_bytes =
      text.copy(address.storage.sun_path + 1, std::string::npos, scheme.size());
  address.length = offsetof(sockaddr_un, sun_path) + 1 + name_bytes;
  return address;
}

Descriptor open_socket(const SocketAddress& address) {
  Descriptor socket(
      ::socket(address.get()->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) throw_system_error("create a socket");
  return socket;
}

class SystemNetwork final : public Network {
 public:
  explicit SystemNetwork(std::shared_ptr<Reactor> reactor) : reactor_(std::move(reactor)) {}

  std::unique_ptr<Listener> listen(const std::string& text) override {
    const SocketAddress address = parse_address(text);
    Descriptor socket = open_socket(address);
    if (::bind(socket.get(), address.get(), address.length) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0) {
      throw_system_error("listen at " + text);
    }
    return std::make_unique<SystemListener>(reactor_, std::move(socket), text);
  }

  std::unique_ptr<Socket> connect(const std::string& text) override {
    const SocketAddress address = parse_address(text);
    Descriptor socket = open_socket(address);
    std::string ended;
    if (::connect(socket.get(), address.get(), address.length) != 0) {
      ended = std::generic_category().message(errno);
    } else if (!is_same_user(socket.get())) {
      ended = "another user listens there";
    }
    return std::make_unique<SystemSocket>(reactor_, std::move(socket), std::move(ended));
  }

  std::unique_ptr<Readiness> watch(int descriptor) override {
    return std::make_unique<Watch>(reactor_, descriptor);
  }

 private:
  std::shared_ptr<Reactor> reactor_;
};

}  // namespace

std::unique_ptr<Network> system_network(std::shared_ptr<Reactor> reactor) {
  return std::make_unique<SystemNetwork>(std::move(reactor));
}

}  // namespace plait
