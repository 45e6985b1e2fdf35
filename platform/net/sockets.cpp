#include "platform/net/sockets.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <system_error>

#include "plait/error.hpp"
#include "platform/net/addresses.hpp"
#include "platform/net/connecting_socket.hpp"
#include "platform/net/system_socket.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

void set_option(const UninheritedSocket& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

bool is_same_user(const UninheritedSocket& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0)
    throw_system_error("ask who is at the other end of a socket");
  return peer.uid == ::geteuid();
}

/// A connection that a listener accepts inherits these options.
UninheritedSocket open_socket(const SocketAddress& address) {
  const int family = address.get()->sa_family;
  UninheritedSocket socket(
      [&] { return ::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
  if (!socket) throw_system_error("create a socket");
  if (family != AF_UNIX) set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

/// The path of a Unix socket that is a file; else empty.
std::string file_of(const SocketAddress& address) {
  return address.get()->sa_family == AF_UNIX
             ? reinterpret_cast<const sockaddr_un*>(address.get())->sun_path
             : "";
}

/// Whether `connect` failed for a lack that will pass: of room in the listener's backlog, or of
/// this machine's memory or ports.
bool is_put_off(int error, const SocketAddress& address) {
  // With no route, this error means that the machine has no address of that family.
  if (error == EADDRNOTAVAIL) return route_to(from_socket_address(address).host).has_value();
  return error == EAGAIN || error == EINTR || error == ENOBUFS || error == ENOMEM;
}

/// Null if it is put off.
std::unique_ptr<Socket> try_to_connect(const std::shared_ptr<Reactor>& reactor,
                                       const SocketAddress& address, const std::string& text) {
  UninheritedSocket socket = open_socket(address);
  std::string ended;
  if (::connect(socket.get(), address.get(), address.length) != 0 && errno != EINPROGRESS) {
    const int error = errno;
    if (is_put_off(error, address)) return nullptr;
    // That is this machine's doing, and must not look like the peer's death.
    if (error == EPERM || error == ENOSYS) throw_system_error("connect to " + text, error);
    // A listener that ends in good order removes its file.
    ended = std::generic_category().message(error == ENOENT ? ECONNREFUSED : error);
  } else if (!is_tcp(text) && !is_same_user(socket)) {
    ended = "another user listens there";
  }
  return make_system_socket(reactor, std::move(socket), !is_tcp(text), std::move(ended));
}

class SystemListener final : public Listener {
 public:
  SystemListener(std::shared_ptr<Reactor> reactor, UninheritedSocket socket, std::string address,
                 std::string file)
      : reactor_(std::move(reactor)),
        socket_(std::move(socket)),
        watch_(reactor_, socket_.get()),
        address_(std::move(address)),
        file_(std::move(file)) {}

  ~SystemListener() override {
    if (!file_.empty()) ::unlink(file_.c_str());
  }

  [[nodiscard]] const std::string& address() const override { return address_; }

  std::unique_ptr<Socket> accept() override {
    UninheritedSocket socket(
        [&] { return ::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
    // Any other error is that of one connection, which is gone.
    if (!socket && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS ||
                    errno == EPERM)) {
      throw_system_error("accept a connection");
    }
    if (!socket || !(is_tcp(address_) || is_same_user(socket))) return nullptr;
    return make_system_socket(reactor_, std::move(socket), !is_tcp(address_));
  }

  void when_readable(ReadyHandler handler) override { watch_.when_readable(std::move(handler)); }

 private:
  std::shared_ptr<Reactor> reactor_;
  UninheritedSocket socket_;
  Watch watch_;
  std::string address_;
  std::string file_;
};

class SystemNetwork final : public Network {
 public:
  SystemNetwork(std::shared_ptr<Reactor> reactor, std::string directory)
      : reactor_(std::move(reactor)), directory_(std::move(directory)) {}

  std::unique_ptr<Listener> listen(const std::string& text) override {
    SocketAddress address = parse(text);
    UninheritedSocket socket = open_socket(address);
    const std::string file = file_of(address);
    if (is_tcp(text)) {
      set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
      set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    } else if (!file.empty() && is_abandoned(address)) {
      ::unlink(file.c_str());
    }
    if (::bind(socket.get(), address.get(), address.length) != 0 ||
        ::listen(socket.get(), SOMAXCONN) != 0) {
      throw_system_error("listen at " + (file.empty() ? text : file));
    }
    ::getsockname(socket.get(), address.get(), &address.length);
    return std::make_unique<SystemListener>(
        reactor_, std::move(socket),
        is_tcp(text) ? tcp_address(from_socket_address(address)) : text, file);
  }

  std::unique_ptr<Socket> connect(const std::string& text) override {
    ConnectAttempt attempt = [reactor = reactor_, address = parse(text), text] {
      return try_to_connect(reactor, address, text);
    };
    if (std::unique_ptr<Socket> socket = attempt()) return socket;
    return make_connecting_socket(reactor_, std::move(attempt));
  }

  std::unique_ptr<Readiness> watch(int descriptor) override {
    return std::make_unique<Watch>(reactor_, descriptor);
  }

 private:
  [[nodiscard]] SocketAddress parse(const std::string& text) const {
    if (text.starts_with("unix:") && text.find('/') == std::string::npos)
      return unix_address(text.substr(5));
    const auto where = is_tcp(text) ? parse_host_and_port(text.substr(4)) : std::nullopt;
    if (const auto address = where ? to_socket_address(*where) : std::nullopt) return *address;
    throw Error(ErrorKind::invalid_argument,
                fmt::format("\"{}\" is neither unix:NAME nor tcp:ADDRESS:PORT", text));
  }

  [[nodiscard]] SocketAddress unix_address(const std::string& name) const {
    const std::string path = directory_.empty() ? '\0' + name : directory_ + '/' + name;
    SocketAddress address{
        .length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size())};
    auto& local = *reinterpret_cast<sockaddr_un*>(address.get());
    if (path.size() >= sizeof local.sun_path) {
      throw Error(ErrorKind::invalid_argument,
                  fmt::format("the socket path {}/{} is longer than the kernel's {} bytes",
                              directory_, name, sizeof local.sun_path - 1));
    }
    local.sun_family = AF_UNIX;
    path.copy(local.sun_path, path.size());
    return address;
  }

  /// A process that was killed leaves its socket's file behind.
  static bool is_abandoned(const SocketAddress& address) {
    const UninheritedSocket probe = open_socket(address);
    return ::connect(probe.get(), address.get(), address.length) != 0 && errno == ECONNREFUSED;
  }

  std::shared_ptr<Reactor> reactor_;
  std::string directory_;
};

}  // namespace

std::unique_ptr<Network> system_network(std::shared_ptr<Reactor> reactor, std::string directory) {
  return std::make_unique<SystemNetwork>(std::move(reactor), std::move(directory));
}

}  // namespace plait
