#include "components/transport_manager/retry/sessions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "platform/net/authentication.hpp"
#include "platform/os/random.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using schema::Handshake;
using Purpose = Handshake::Purpose;

constexpr Milliseconds pause = 20ms;
constexpr Milliseconds time_before_a_nudge = 100ms;
/// The kernel would go on for minutes with a call that vanishes. This is well short of the time in
/// which survivors must answer each other, and doubles for a peer that is merely slow.
constexpr Milliseconds time_for_a_call = 500ms;
constexpr int most_doublings = 4;

}  // namespace

Sessions::Sessions(Context& context, int rank, std::function<std::shared_ptr<Connection>(int)> dial)
    : context_(context), rank_(rank), dial_(std::move(dial)) {}

Sessions::~Sessions() {
  for (auto& [name, entry] : entries_) {
    context_.cancel(entry.timer);
    entry.session->end("the communicator is gone");
  }
}

Sessions::Entry& Sessions::add(const std::string& name, int peer, bool ours) {
  const auto on_change = context_.errand([weak = std::weak_ptr(self_), name] {
    const auto self = weak.lock();
    if (!self || !(*self)->entries_.contains(name)) return;
    const Entry& entry = (*self)->entries_.at(name);
    (*self)->review_after(name, entry.ours || entry.session->is_over() ? 0ms : time_before_a_nudge);
  });
  const auto session = std::make_shared<Session>(context_.services().scheduler, on_change);
  return entries_.emplace(name, Entry{session, peer, ours}).first->second;
}

std::unique_ptr<Socket> Sessions::open(int peer) {
  const std::string name = random_hex(8);
  Entry& entry = add(name, peer, true);
  std::unique_ptr<Socket> socket = entry.session->make_socket();
  call(name, entry);
  return socket;
}

void Sessions::review_after(const std::string& name, Milliseconds delay) {
  Entry& entry = entries_.at(name);
  context_.cancel(entry.timer);
  entry.timer = context_.after(delay, [this, name] { review(name); });
}

void Sessions::review(const std::string& name) {
  Entry& entry = entries_.at(name);
  if (std::exchange(entry.call, nullptr) && context_.now() >= entry.call_deadline)
    entry.doublings = std::min(entry.doublings + 1, most_doublings);
  if (entry.session->is_over()) {
    entry.session->end("the connection was closed");
    entries_.erase(name);
  } else if (!entry.session->has_carrier()) {
    call(name, entry);
  }
}

void Sessions::call(const std::string& name, Entry& entry) {
  const Milliseconds patience = time_for_a_call * (1 << entry.doublings);
  entry.call_deadline = context_.now() + patience;
  review_after(name, patience);
  entry.call = dial_(entry.peer);
  if (!entry.call) return;
  entry.call->send<Handshake>([&](Handshake::Builder packet) {
    packet.initHello().setRank(rank_);
    packet.getHello().setPurpose(!entry.ours         ? Purpose::NUDGE
                                 : entry.established ? Purpose::RESUME
                                                     : Purpose::SESSION);
    packet.getHello().setOffer(data_of(name));
  });
  entry.call->listen(
      [this, name, &entry](const Packet& packet, auto& /*descriptors*/) {
        const auto answered = std::move(entry.call);
        entry.doublings = 0;
        if (!packet.as<Handshake>().isWelcome()) {
          entry.session->end("the connection was closed");
        } else if (entry.ours) {
          entry.session->carry_on(answered->release());
          if (std::exchange(entry.established, true)) {
            context_.services().log.warn(
                fmt::format("rank {} has mended a connection to rank {}", rank_, entry.peer));
          }
        }
        review_after(name, time_before_a_nudge);
      },
      [this, name, &entry](const Error& cause) {
        if (means_nobody_listens(cause.what())) entry.session->end(cause.what());
        review_after(name, pause);
      });
}

bool Sessions::concerns(const Caller& caller) {
  return caller.purpose == Purpose::SESSION || caller.purpose == Purpose::RESUME ||
         caller.purpose == Purpose::NUDGE;
}

std::unique_ptr<Socket> Sessions::answer(const Caller& caller) {
  const std::string& name = caller.offer;
  std::unique_ptr<Socket> opened;
  if (caller.purpose == Purpose::SESSION && !entries_.contains(name))
    opened = add(name, caller.rank, false).session->make_socket();
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.peer != caller.rank ||
      found->second.ours != (caller.purpose == Purpose::NUDGE)) {
    caller.connection->send<Handshake>([](Handshake::Builder packet) { packet.setRefused(); });
    return nullptr;
  }
  caller.welcome();
  Entry& entry = found->second;
  if (!entry.ours) {
    entry.session->carry_on(caller.connection->release());
  } else if (!entry.call) {
    entry.session->carry_on(nullptr);
    review_after(name, 0ms);
  }
  return opened;
}

}  // namespace plait
