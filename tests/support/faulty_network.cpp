#include "tests/support/faulty_network.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <system_error>
#include <utility>

#include "apps/kit/fake_port.hpp"
#include "plait/error.hpp"
#include "platform/net/byte_queue.hpp"

namespace plait::kit {
namespace {

/// A kernel takes a write this small whole, if there is room.
constexpr std::size_t packet_bytes = 512;

void fire(ReadyHandler& handler) {
  if (handler) std::exchange(handler, nullptr)();
}

}  // namespace

struct FaultyNetwork::Segment {
  enum class Kind : std::uint8_t { call, data, finish, reset, refusal };
  Kind kind;
  std::vector<std::byte> bytes = {};
  TimePoint due = {};
};

struct FaultyNetwork::Side {
  void reset(int error) {
    if (cause.empty()) cause = std::generic_category().message(error);
    is_reset = true;
    fire(on_readable);
    fire(on_writable);
  }
  [[nodiscard]] std::size_t held_bytes() const { return coming_bytes + inbox.size(); }

  int host = -1;
  std::deque<Segment> coming;
  std::size_t coming_bytes = 0;
  ByteQueue inbox;
  std::string cause;
  bool is_reset = false;
  bool is_shut = false;
  bool is_closed = false;
  ReadyHandler on_readable;
  ReadyHandler on_writable;
};

/// Side 0 is the caller's.
struct FaultyNetwork::Wire {
  std::string address;
  std::array<Side, 2> sides;
  bool severed = false;
};

class FaultyNetwork::End final : public Socket {
 public:
  End(FaultyNetwork& network, std::shared_ptr<Wire> wire, std::size_t side)
      : network_(network),
        wire_(std::move(wire)),
        side_(side),
        own_(wire_->sides[side]),
        peer_(wire_->sides[1 - side]) {}
  ~End() override { network_.close(*wire_, side_); }

  std::size_t read(std::span<std::byte> into, std::vector<Descriptor>* /*descriptors*/) override {
    if (own_.inbox.empty()) ended_ = own_.cause;
    std::size_t bytes = std::min(into.size(), own_.inbox.size());
    if (bytes == 0) return 0;
    if (network_.dice_.one_in(4)) bytes = 1 + network_.dice_.below(bytes);
    std::ranges::copy(own_.inbox.bytes().first(bytes), into.begin());
    own_.inbox.drop(bytes);
    if (!wire_->severed) fire(peer_.on_writable);
    return bytes;
  }

  std::size_t write(std::span<const Bytes> pieces, std::span<const int> /*descriptors*/) override {
    broken_ = own_.is_reset || own_.is_shut || own_.is_closed;
    std::size_t room = broken_ ? 0 : network_.capacity_bytes_ - peer_.held_bytes();
    if (room > packet_bytes && network_.dice_.one_in(4))
      room -= network_.dice_.below(room - packet_bytes);
    std::vector<std::byte> bytes;
    for (const Bytes piece : pieces) {
      const Bytes taken = piece.first(std::min(piece.size(), room - bytes.size()));
      bytes.insert(bytes.end(), taken.begin(), taken.end());
    }
    if (bytes.empty()) return 0;
    const auto cut =
        bytes.begin() + (network_.dice_.one_in(4) ? network_.dice_.below(bytes.size()) : 0);
    network_.send(peer_, {Segment::Kind::data, {bytes.begin(), cut}});
    network_.send(peer_, {Segment::Kind::data, {cut, bytes.end()}});
    return bytes.size();
  }

  [[nodiscard]] const std::string& ended() const override { return ended_; }
  [[nodiscard]] bool broken() const override { return broken_; }
  void shut_down() override {
    if (!std::exchange(own_.is_shut, true)) network_.send(peer_, {Segment::Kind::finish});
  }
  [[nodiscard]] std::size_t unconfirmed_bytes() const override { return peer_.coming_bytes; }

  void when_readable(ReadyHandler handler) override {
    own_.on_readable = std::move(handler);
    if (!own_.inbox.empty() || !own_.cause.empty()) fire(own_.on_readable);
  }
  void when_writable(ReadyHandler handler) override {
    own_.on_writable = std::move(handler);
    if (own_.is_reset || peer_.held_bytes() < network_.capacity_bytes_) fire(own_.on_writable);
  }

 private:
  FaultyNetwork& network_;
  std::shared_ptr<Wire> wire_;
  std::size_t side_;
  Side& own_;
  Side& peer_;
  std::string ended_;
  bool broken_ = false;
};

class FaultyNetwork::Port final : public FakePort {
 public:
  Port(FaultyNetwork& network, int host, const std::string& at)
      : FakePort(at), network_(network), host_(host) {
    network_.ports_.emplace(at, this);
  }
  ~Port() override { network_.ports_.erase(FakePort::address()); }

  [[nodiscard]] int host() const { return host_; }

 private:
  FaultyNetwork& network_;
  int host_;
};

class FaultyNetwork::Host final : public Network {
 public:
  Host(FaultyNetwork& network, int host) : network_(network), host_(host) {}

  std::unique_ptr<Listener> listen(const std::string& address) override {
    const std::string port = address.ends_with(":0") ? std::to_string(++network_.ports_given_) : "";
    return std::make_unique<Port>(network_, host_, address + port);
  }

  std::unique_ptr<Socket> connect(const std::string& address) override {
    const auto wire = network_.wires_.emplace_back(std::make_shared<Wire>());
    wire->address = address;
    wire->sides[0].host = host_;
    if (const auto port = network_.ports_.find(address); port != network_.ports_.end())
      wire->sides[1].host = port->second->host();
    const auto is_cut_off = [this](const Side& side) {
      return network_.cut_off_.contains(side.host);
    };
    if (network_.refuses_at_cuts_ && std::ranges::any_of(wire->sides, is_cut_off)) {
      wire->sides[0].reset(ECONNREFUSED);
      wire->sides[1].is_closed = true;
    } else {
      network_.send(wire->sides[1], {Segment::Kind::call});
    }
    return std::make_unique<End>(network_, wire, 0);
  }

  std::unique_ptr<Readiness> watch(int /*descriptor*/) override {
    throw Error(ErrorKind::system, "a network in memory cannot watch the kernel's descriptors");
  }

 private:
  FaultyNetwork& network_;
  int host_;
};

FaultyNetwork::FaultyNetwork(Scheduler& scheduler, std::uint64_t seed)
    : Job(scheduler),
      dice_(seed),
      longest_delay_us_(250 << dice_.below(5)),
      capacity_bytes_(std::size_t{4096} << static_cast<unsigned>(dice_.below(7))) {}

std::unique_ptr<Network> FaultyNetwork::attach(int host) {
  return std::make_unique<Host>(*this, host);
}

bool FaultyNetwork::break_a_connection() {
  std::vector<Wire*> whole;
  for (const auto& wire : wires_) {
    if (!wire->severed) whole.push_back(wire.get());
  }
  if (whole.empty()) return false;
  Wire& wire = *whole[dice_.below(whole.size())];
  wire.severed = true;
  const int unaware = dice_.below(4);
  for (int side = 0; side < 2; ++side) {
    if (side != unaware) wire.sides[side].reset(ECONNRESET);
  }
  return true;
}

void FaultyNetwork::kill(int host) {
  dead_.insert(host);
  for (const auto& wire : wires_) {
    for (std::size_t side = 0; side < 2; ++side) {
      if (wire->sides[side].host == host) close(*wire, side);
    }
  }
}

void FaultyNetwork::send(Side& to, Segment segment) {
  if (segment.kind == Segment::Kind::data && segment.bytes.empty()) return;
  const int delay_us = dice_.below(longest_delay_us_) * (dice_.one_in(100) ? 10 : 1);
  segment.due = scheduler().now() + std::chrono::microseconds(delay_us);
  to.coming_bytes += segment.bytes.size();
  to.coming.push_back(std::move(segment));
  wake();
}

void FaultyNetwork::close(Wire& wire, std::size_t side) {
  Side& own = wire.sides[side];
  if (std::exchange(own.is_closed, true)) return;
  own.on_readable = own.on_writable = nullptr;
  send(wire.sides[1 - side], {own.inbox.empty() ? Segment::Kind::finish : Segment::Kind::reset});
}

void FaultyNetwork::arrive(const std::shared_ptr<Wire>& wire, std::size_t side,
                           const Segment& segment) {
  Side& own = wire->sides[side];
  Side& peer = wire->sides[1 - side];
  switch (segment.kind) {
    case Segment::Kind::call:
      if (ports_.contains(wire->address) && !dead_.contains(own.host)) {
        ports_.at(wire->address)->call(std::make_unique<End>(*this, wire, side));
      } else {
        // To the caller it was never open, so the refusal comes before all else.
        own.is_closed = true;
        peer.coming.clear();
        send(peer, {Segment::Kind::refusal});
      }
      break;
    case Segment::Kind::data:
      own.coming_bytes -= segment.bytes.size();
      own.inbox.append(segment.bytes);
      if (own.is_closed) send(peer, {Segment::Kind::reset});
      break;
    case Segment::Kind::finish:
      if (own.cause.empty()) own.cause = "the connection was closed";
      break;
    case Segment::Kind::reset:
      own.reset(ECONNRESET);
      break;
    case Segment::Kind::refusal:
      own.reset(ECONNREFUSED);
      break;
  }
  fire(own.on_readable);
}

Progress FaultyNetwork::step() noexcept {
  std::erase_if(wires_, [](const auto& wire) {
    return wire->sides[0].is_closed && wire->sides[1].is_closed;
  });
  TimePoint next = never;
  for (const auto& wire : wires_) {
    const auto is_cut_off = [this](const Side& side) { return cut_off_.contains(side.host); };
    if (wire->severed || std::ranges::any_of(wire->sides, is_cut_off)) continue;
    // The called side first: nothing can come from it before the call has come.
    for (const std::size_t side : {1, 0}) {
      std::deque<Segment>& coming = wire->sides[side].coming;
      for (; !coming.empty() && coming.front().due <= scheduler().now(); coming.pop_front())
        arrive(wire, side, coming.front());
      if (!coming.empty()) next = std::min(next, coming.front().due);
    }
  }
  scheduler().wake_later(*this, next, std::nullopt);
  return Progress::done;
}

}  // namespace plait::kit
