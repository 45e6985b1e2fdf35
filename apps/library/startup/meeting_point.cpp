#include "apps/library/startup/meeting_point.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "apps/library/runtime_core.hpp"
#include "interfaces/actor_names.hpp"
#include "interfaces/current_error.hpp"
#include "interfaces/encoding.hpp"
#include "interfaces/limits.hpp"
#include "interfaces/schemas/peers.capnp.h"
#include "interfaces/text.hpp"
#include "platform/packet.hpp"
#include "platform/packet_socket.hpp"
#include "platform/random.hpp"
#include "platform/waiting.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using schema::StorePacket;

/// For an answer that the store gives at once.
constexpr Milliseconds answer_time = 10s;

class StoreClient final : public Store {
 public:
  StoreClient(RuntimeCore& runtime, const MeetingPoint& point, Seat seat, TimePoint deadline)
      : scheduler_(runtime.threads()) {
    for (Milliseconds pause = 1ms; !connect(runtime.network(), point.address, seat, deadline);
         pause = std::min(2 * pause, 100ms)) {
      if (!point.opened_by_rank_0) {
        throw Error(
            ErrorKind::peer_lost,
            fmt::format("nobody answers at the root token's address {} ({}): a token serves one "
                        "communicator, and its runtime must still be there",
                        point.address, socket_->ended()));
      }
      if (scheduler_.now() >= deadline) {
        throw Error(ErrorKind::timeout,
                    fmt::format("start-up timed out: rank 0 did not come to {}; "
                                "PLAIT_CONNECT_TIMEOUT sets how long to wait",
                                point.address));
      }
      wait_until(scheduler_, scheduler_.now() + pause, [] { return false; });
    }
  }

  void set(const std::string& key, const std::string& value) override {
    send([&](StorePacket::Builder packet) {
      packet.initSet().setKey(key);
      packet.getSet().setValue(data_of(value));
    });
  }

  std::optional<std::string> get(const std::string& key, Milliseconds timeout) override {
    send([&](StorePacket::Builder packet) { packet.setGet(key); });
    std::optional<Packet> answer = receive(later(scheduler_.now(), timeout));
    if (!answer && socket_->ended().empty()) {
      send([](StorePacket::Builder packet) { packet.setGiveUp(); });
      answer = receive(scheduler_.now() + answer_time);
    }
    if (!answer)
      throw Error(
          ErrorKind::peer_lost,
          "start-up lost the rank that hosts it, which is rank 0 or the root token's creator");
    const auto packet = answer->as<StorePacket>();
    return packet.isValue() ? std::optional(std::string(text_of(packet.getValue()))) : std::nullopt;
  }

  void say_goodbye() {
    send([](StorePacket::Builder packet) { packet.setGoodbye(); });
  }

  /// Returns once the server has passed it on, as this process may be hosting that server.
  void report(const Error& cause) {
    if (heard_failure_) return;
    send([&](StorePacket::Builder packet) { encode(cause, packet.initFailure()); });
    try {
      receive(scheduler_.now() + 1s);
    } catch (const Error&) {
      // The echo.
    }
  }

 private:
  bool connect(Network& network, const std::string& address, Seat seat, TimePoint deadline) {
    socket_.emplace(network.connect(address), most_store_value_bytes);
    send([&](StorePacket::Builder packet) {
      packet.initHello().setRank(seat.rank);
      packet.getHello().setSize(seat.size);
    });
    return receive(std::max(deadline, scheduler_.now() + 100ms)).has_value();
  }

  template <class Fill>
  void send(Fill fill) {
    socket_->send(serialize<StorePacket>(fill));
  }

  /// Nothing at the deadline, or if the connection has ended.
  std::optional<Packet> receive(TimePoint deadline) {
    std::optional<PacketSocket::Received> received;
    wait_until(scheduler_, deadline, [&] {
      socket_->flush();
      received = socket_->receive();
      if (received || !socket_->ended().empty()) return true;
      socket_->when_ready([&scheduler = scheduler_] { scheduler.ring(); });
      return false;
    });
    if (!received) return std::nullopt;
    Packet packet(received->bytes);
    heard_failure_ = packet.as<StorePacket>().isFailure();
    if (heard_failure_) throw decode(packet.as<StorePacket>().getFailure());
    return packet;
  }

  Scheduler& scheduler_;
  std::optional<PacketSocket> socket_;
  bool heard_failure_ = false;
};

std::string host_store(RuntimeCore& runtime, const std::string& address) {
  const Payload answer = runtime.ask<schema::HostStore>(
      actors::transport_manager, [&](auto request) { request.setAddress(address); });
  return answer.as<schema::HostStore::Reply>().getAddress();
}

std::vector<std::string> swap_cards_at(RuntimeCore& runtime, const MeetingPoint& point, Seat seat,
                                       const std::string& card, TimePoint deadline) {
  StoreClient store(runtime, point, seat, deadline);
  try {
    std::vector<std::string> cards =
        swap_cards(store, "job", seat, card, runtime.threads(), deadline);
    store.say_goodbye();
    return cards;
  } catch (...) {
    store.report(current_error());
    throw;
  }
}

}  // namespace

std::string open_meeting_point(RuntimeCore& runtime) {
  return host_store(runtime, "unix:plait-" + random_hex(16));
}

MeetingPoint parse_root_token(const std::string& token) {
  MeetingPoint point{.address = without_spaces(token)};
  if (!point.address.starts_with("unix:")) {
    throw Error(
        ErrorKind::invalid_argument,
        fmt::format("\"{:.80}\" is not a root token; Runtime::create_root_token makes one", token));
  }
  return point;
}

std::vector<std::string> meet(RuntimeCore& runtime, const MeetingPoint& point, Seat seat,
                              const std::string& card, TimePoint deadline) {
  if (!point.opened_by_rank_0 || seat.rank != 0)
    return swap_cards_at(runtime, point, seat, card, deadline);
  if (seat.size == 1) return {card};
  const std::string address = host_store(runtime, point.address);
  try {
    return swap_cards_at(runtime, point, seat, card, deadline);
  } catch (...) {
    runtime.tell<schema::CloseStore>(actors::transport_manager,
                                     [&](auto request) { request.setAddress(address); });
    throw;
  }
}

}  // namespace plait
