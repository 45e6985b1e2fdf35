#include "components/transport_manager/rendezvous/store_client.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "interfaces/collective/encoding.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/schemas/peers.capnp.h"
#include "platform/net/addresses.hpp"
#include "platform/net/user_secret.hpp"
#include "platform/threads/waiting.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using schema::StorePacket;

/// For an answer that the store gives at once.
constexpr Milliseconds answer_time = 10s;
/// For the greeting at an address where some other program may be listening in silence.
constexpr Milliseconds greeting_time = 2s;
/// How long ranks of a job with no name allow for another such job, whose ranks are starting too.
constexpr Milliseconds other_job_time = 3s;
constexpr std::string_view name_the_job = "give each job its own PLAIT_JOB";

/// Where a process finds the store that it hosts at `address`.
std::string seen_from_inside(const std::string& address) {
  const auto where = is_tcp(address) ? parse_host_and_port(address.substr(4)) : std::nullopt;
  return where && (where->host == "::" || where->host == "0.0.0.0")
             ? tcp_address({"127.0.0.1", where->port})
             : address;
}

}  // namespace

StoreClient::StoreClient(Network& network, Scheduler& scheduler, MeetingPoint point, Seat seat,
                         TimePoint deadline)
    : network_(network),
      scheduler_(scheduler),
      point_(std::move(point)),
      seat_(seat),
      deadline_(deadline) {}

StoreClient::~StoreClient() {
  socket_.reset();
  try {
    if (hosted_.close) hosted_.close();
  } catch (const std::bad_alloc&) {
    // It closes when the runtime stops.
  }
}

template <class Fill>
void StoreClient::send(Fill fill) {
  socket_->send(serialize<StorePacket>(fill));
}

// If a store at another of the point's addresses takes our credentials, the ranks cannot tell which
// of the two is theirs. Both must fail before either has all its ranks.
void StoreClient::refuse_twin(const std::vector<std::string>& addresses) {
  std::set<std::string> others;
  for (const std::string& address : addresses) others.insert(seen_from_inside(address));
  others.erase(seen_from_inside(hosted_.address));
  for (const std::string& address : others) {
    if (!connect(address)) continue;
    const Error twins(ErrorKind::mismatch,
                      fmt::format("two jobs have started at {} that nothing tells apart: {}",
                                  point_.describe(), name_the_job));
    report(twins);
    throw Error(twins);
  }
  lingers_ = point_.nameless && !hosted_.address.empty();
}

void StoreClient::find() {
  std::string cause = "its name is not known";
  TimePoint give_up_on_secret = never;
  for (Milliseconds pause = 1ms;; pause = std::min(2 * pause, 100ms)) {
    std::string turned_away_at;
    for (const std::string& address : hosted_.address.empty()
                                          ? point_.addresses_to_try()
                                          : std::vector{seen_from_inside(hosted_.address)}) {
      if (connect(address)) return;
      cause = socket_->ended().empty() ? "no answer" : socket_->ended();
      if (cause == wrong_secret) turned_away_at = address;
    }
    // That may be another user's job, and our own rank 0 about to take the next port.
    give_up_on_secret =
        turned_away_at.empty()
            ? never
            : std::min({give_up_on_secret, deadline_,
                        scheduler_.now() + (point_.nameless ? other_job_time : 0ms)});
    if (scheduler_.now() >= give_up_on_secret) {
      throw Error(
          ErrorKind::mismatch,
          fmt::format("rank {} cannot join the job at {}, which has another secret: {}", seat_.rank,
                      turned_away_at,
                      point_.opened_by_rank_0
                          ? fmt::format("set PLAIT_SECRET to the same long random text on all "
                                        "ranks, or give all hosts the same {}",
                                        user_secret_file)
                          : "pass the root token unchanged"));
    }
    if (!point_.opened_by_rank_0 && !socket_->ended().empty()) {
      throw Error(
          ErrorKind::peer_lost,
          fmt::format("nobody answers at the root token's address {} ({}): a token serves one "
                      "communicator, its runtime must still be there, and {}",
                      point_.describe(), cause,
                      point_.unix_address.empty()
                          ? "if this host cannot reach that address, set PLAIT_IF_IP or HCCL_IF_IP "
                            "to another where the token is made"
                          : "other machines need one made with Reach::network"));
    }
    if (scheduler_.now() >= deadline_) {
      throw Error(
          ErrorKind::timeout,
          fmt::format(
              "start-up timed out: rank 0 did not come to {} ({}); "
              "PLAIT_CONNECT_TIMEOUT sets how long to wait{}{}",
              point_.describe(), cause,
              point_.opened_by_rank_0 ? ", and PLAIT_ROOT where rank 0 is" : "",
              point_.nameless ? fmt::format("; if several start there, {}", name_the_job) : ""));
    }
    check_();
    wait_until(scheduler_, scheduler_.now() + pause, [] { return false; });
  }
}

bool StoreClient::connect(const std::string& address) {
  socket_.emplace(dial(network_, address, point_.credentials), most_store_value_bytes);
  reached_host_ = is_tcp(address) ? parse_host_and_port(address.substr(4)).value().host : "";
  send([&](StorePacket::Builder packet) {
    packet.initHello().setRank(seat_.rank);
    packet.getHello().setSize(seat_.size);
  });
  if (receive(std::clamp(deadline_, scheduler_.now() + 100ms, scheduler_.now() + greeting_time)))
    return true;
  // Once the hello is out, this is our store, only slow; and hanging up would count as a death.
  return socket_->flush() && receive(deadline_).has_value();
}

void StoreClient::set(const std::string& key, const std::string& value) {
  send([&](StorePacket::Builder packet) {
    packet.initSet().setKey(key);
    packet.getSet().setValue(data_of(value));
  });
}

std::optional<std::string> StoreClient::get(const std::string& key, Milliseconds timeout) {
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

void StoreClient::say_goodbye() {
  send([](StorePacket::Builder packet) { packet.setGoodbye(); });
  said_goodbye_ = true;
  hosted_ = {};
}

void StoreClient::report(const Error& cause) {
  if (heard_failure_ || said_goodbye_) return;
  send([&](StorePacket::Builder packet) {
    encode(
        Error(cause.kind(), fmt::format("rank {} failed to start: {}", seat_.rank, cause.what())),
        packet.initFailure());
  });
  try {
    receive(scheduler_.now() + 1s);
  } catch (const Error&) {
    // The echo.
  }
}

/// Nothing at the deadline, or if the connection has ended.
std::optional<Packet> StoreClient::receive(TimePoint deadline) {
  std::optional<PacketSocket::Received> received;
  wait_until(
      scheduler_, deadline,
      [&] {
        socket_->flush();
        received = socket_->receive();
        if (received || !socket_->ended().empty()) return true;
        socket_->when_ready([&scheduler = scheduler_] { scheduler.ring(); });
        return false;
      },
      check_);
  if (!received) return std::nullopt;
  Packet packet(received->bytes);
  heard_failure_ = packet.as<StorePacket>().isFailure();
  if (!heard_failure_) return packet;
  const Error failure = decode(packet.as<StorePacket>().getFailure());
  if (lingers_ && failure.kind() == ErrorKind::mismatch)
    wait_until(scheduler_, scheduler_.now() + other_job_time, [] { return false; });
  throw Error(failure);
}

}  // namespace plait
