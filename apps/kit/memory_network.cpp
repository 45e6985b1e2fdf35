#include "apps/kit/memory_network.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <deque>
#include <system_error>
#include <utility>

#include "apps/kit/fake_port.hpp"
#include "plait/error.hpp"

namespace plait::kit {
namespace {

void fire(ReadyHandler& handler) {
  if (handler) std::exchange(handler, nullptr)();
}

}  // namespace

struct MemoryNetwork::Wire {
  struct Write {
    std::vector<std::byte> bytes;
    std::vector<Descriptor> descriptors;
    std::size_t taken = 0;
  };
  struct Inbox {
    std::deque<Write> writes;
    ReadyHandler on_readable;
    bool shut = false;
  };

  void close() {
    closed = true;
    for (Inbox& inbox : inboxes) fire(inbox.on_readable);
  }

  std::string address;
  std::string cause = "the connection was closed";
  std::array<Inbox, 2> inboxes;
  bool closed = false;
};

class MemoryNetwork::End final : public Socket {
 public:
  End(const MemoryNetwork& network, std::shared_ptr<Wire> wire, std::size_t side)
      : network_(network),
        wire_(std::move(wire)),
        own_(wire_->inboxes[side]),
        peer_(wire_->inboxes[1 - side]) {}
  ~End() override {
    own_ = {};
    wire_->close();
  }

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* descriptors) override {
    if (own_.writes.empty() && (wire_->closed || own_.shut)) ended_ = wire_->cause;
    if (own_.writes.empty() || std::exchange(between_pieces_, false)) return 0;
    Wire::Write& write = own_.writes.front();
    for (Descriptor& descriptor : std::exchange(write.descriptors, {})) {
      if (descriptors != nullptr) descriptors->push_back(std::move(descriptor));
    }
    const auto rest = std::span(write.bytes).subspan(write.taken);
    const std::size_t bytes = std::min({into.size(), rest.size(), network_.piece_bytes_});
    std::ranges::copy(rest.first(bytes), into.begin());
    between_pieces_ = bytes == network_.piece_bytes_;
    write.taken += bytes;
    if (bytes == rest.size()) own_.writes.pop_front();
    return bytes;
  }

  std::size_t write(std::span<const Bytes> pieces, std::span<const int> descriptors) override {
    broken_ = wire_->closed;
    Wire::Write write;
    for (const Bytes piece : pieces)
      write.bytes.insert(write.bytes.end(), piece.begin(), piece.end());
    const std::size_t bytes = write.bytes.size();
    if (broken_ || bytes == 0) return 0;
    for (const int number : descriptors) {
      write.descriptors.emplace_back(::fcntl(number, F_DUPFD_CLOEXEC, 0));
    }
    peer_.writes.push_back(std::move(write));
    fire(peer_.on_readable);
    return bytes;
  }

  [[nodiscard]] const std::string& ended() const override { return ended_; }
  [[nodiscard]] bool broken() const override { return broken_; }
  void shut_down() override {
    peer_.shut = true;
    fire(peer_.on_readable);
  }
  [[nodiscard]] std::size_t unconfirmed_bytes() const override { return 0; }

  void when_readable(ReadyHandler handler) override {
    own_.on_readable = std::move(handler);
    if (!own_.writes.empty() || wire_->closed || own_.shut) fire(own_.on_readable);
  }
  void when_writable(ReadyHandler handler) override { handler(); }

 private:
  const MemoryNetwork& network_;
  std::shared_ptr<Wire> wire_;
  Wire::Inbox& own_;
  Wire::Inbox& peer_;
  std::string ended_;
  bool broken_ = false;
  bool between_pieces_ = false;
};

class MemoryNetwork::Port final : public FakePort {
 public:
  Port(MemoryNetwork& network, const std::string& at) : FakePort(at), network_(network) {
    if (!network_.ports_.emplace(at, this).second)
      throw Error(ErrorKind::system, "cannot listen at " + at + ": the address is in use");
  }
  ~Port() override { network_.ports_.erase(FakePort::address()); }

 private:
  MemoryNetwork& network_;
};

std::unique_ptr<Listener> MemoryNetwork::listen(const std::string& address) {
  const bool any_port = address.starts_with("tcp:") && address.ends_with(":0");
  return std::make_unique<Port>(*this,
                                any_port ? address + std::to_string(++ports_given_) : address);
}

std::unique_ptr<Socket> MemoryNetwork::connect(const std::string& address) {
  const auto wire = std::make_shared<Wire>();
  wire->address = address;
  wires_.push_back(wire);
  auto called = std::make_unique<End>(*this, wire, 1);
  if (const auto port = ports_.find(address); port != ports_.end()) {
    port->second->call(std::move(called));
  } else {
    wire->cause = std::generic_category().message(ECONNREFUSED);
  }
  return std::make_unique<End>(*this, wire, 0);
}

std::unique_ptr<Readiness> MemoryNetwork::watch(int /*descriptor*/) {
  throw Error(ErrorKind::system, "a network in memory cannot watch the kernel's descriptors");
}

void MemoryNetwork::break_connections(const std::string& address) {
  for (const auto& weak : wires_) {
    const auto wire = weak.lock();
    if (!wire || wire->address != address) continue;
    for (Wire::Inbox& inbox : wire->inboxes) inbox.writes.clear();
    wire->close();
  }
}

}  // namespace plait::kit
