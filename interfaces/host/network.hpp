#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "interfaces/host/descriptor.hpp"

namespace plait {

/// Called once, on a device thread, when something may be ready; never after its socket is gone,
/// unless it was already under way.
using ReadyHandler = std::function<void()>;

/// A byte stream that never blocks. One thread at a time uses it.
class Socket {
 public:
  using Bytes = std::span<const std::byte>;

  virtual ~Socket() = default;

  /// These return the bytes moved: 0 if the socket is not ready, or has ended. Only a Unix socket
  /// carries descriptors; they travel with the first byte of their write.
  virtual std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* descriptors) = 0;
  virtual std::size_t write(std::span<const Bytes> pieces, std::span<const int> descriptors) = 0;

  /// Empty until a read has met the end of the stream or an error; then the cause.
  [[nodiscard]] virtual const std::string& ended() const = 0;
  /// Whether a write has failed. What the peer wrote before may still be read.
  [[nodiscard]] virtual bool broken() const = 0;

  /// Ends this direction, after what has been written.
  virtual void shut_down() = 0;
  /// Bytes written that the peer's machine has not confirmed yet.
  [[nodiscard]] virtual std::size_t unconfirmed_bytes() const = 0;

  /// A handler replaces the one of its kind that is still waiting.
  virtual void when_readable(ReadyHandler handler) = 0;
  virtual void when_writable(ReadyHandler handler) = 0;
};

class Listener {
 public:
  virtual ~Listener() = default;

  /// What to connect to.
  [[nodiscard]] virtual const std::string& address() const = 0;
  /// Null if nobody is waiting.
  virtual std::unique_ptr<Socket> accept() = 0;
  virtual void when_readable(ReadyHandler handler) = 0;
};

/// Waits for a descriptor that is no socket, and that must stay open for longer.
class Readiness {
 public:
  virtual ~Readiness() = default;
  virtual void when_readable(ReadyHandler handler) = 0;
};

/// All of Plait opens sockets here, so that a test can supply a network of its own. Thread-safe.
///
/// An address is `unix:NAME`, where only processes of the same user get through, in either
/// direction; or `tcp:HOST:PORT` with a numeric host, in brackets if it is IPv6. To listen, the
/// port may be 0.
class Network {
 public:
  virtual ~Network() = default;

  virtual std::unique_ptr<Listener> listen(const std::string& address) = 0;
  /// Returns at once. If nobody listens there, the socket turns out to have ended.
  virtual std::unique_ptr<Socket> connect(const std::string& address) = 0;
  virtual std::unique_ptr<Readiness> watch(int descriptor) = 0;
};

}  // namespace plait
