#include "components/transport_manager/control_channel.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "interfaces/collective/encoding.hpp"
#include "platform/os/memory.hpp"

namespace plait {

using schema::Notice;

namespace {

/// The ranks at distances 1, 2, 4 and so on, in both directions, ascending.
std::vector<int> control_neighbours(int rank, int size) {
  std::set<int> neighbours;
  for (int distance = 1; distance < size; distance *= 2) {
    neighbours.insert({(rank + distance) % size, (rank - distance + size) % size});
  }
  return {neighbours.begin(), neighbours.end()};
}

}  // namespace

ControlChannel::ControlChannel(Context& context, Group& group, Handlers handlers)
    : context_(context),
      group_(group),
      handlers_(std::move(handlers)),
      missing_(control_neighbours(group.rank(), group.size())) {}

bool ControlChannel::expects(int peer) const { return std::ranges::binary_search(missing_, peer); }

void ControlChannel::add(int peer, const std::shared_ptr<Connection>& connection,
                         const std::vector<Descriptor>& files) {
  Neighbour neighbour{
      .connection = connection, .last_beat = context_.now(), .in_reach = context_.now()};
  if (files.size() == 2) {
    neighbour.calls = map_object<CallLog>(files[0].get(), Access::read);
    neighbour.vital_sign.emplace(files[1].get());
  }
  std::erase(missing_, peer);
  neighbours_[peer] = std::move(neighbour);
  connection->listen([this, peer](const Packet& packet,
                                  auto& /*descriptors*/) { hear(peer, packet.as<Notice>()); },
                     [this, peer](const Error& cause) {
                       note_end(peer, neighbours_.at(peer));
                       lose(peer, fmt::format("it was killed, exited without destroying its "
                                              "communicator, or its connection broke ({})",
                                              cause.what()));
                     });
  if (failure_told_) connection->send(failure_notice());
  if (leaving_) {
    connection->send<Notice>([](Notice::Builder notice) { notice.setLeft(); });
  } else if (!files.empty()) {
    if (has_network_links_ && next_look_ == 0) watch_vital_signs();
  } else if (next_beat_ == 0) {
    beat();
  }
}

std::vector<int> ControlChannel::neighbours() const {
  std::vector<int> ranks;
  ranks.reserve(neighbours_.size());
  for (const auto& entry : neighbours_) ranks.push_back(entry.first);
  return ranks;
}

std::optional<Signature> ControlChannel::last_call_of(int neighbour) const {
  const Neighbour& known = neighbours_.at(neighbour);
  return known.calls ? known.calls->last() : known.last_call;
}

void ControlChannel::hear(int peer, Notice::Reader notice) {
  Neighbour& neighbour = neighbours_.at(peer);
  neighbour.silent_beats = 0;
  if (notice.isLeft()) {
    seen_to_end_.insert(peer);
    neighbours_.erase(peer);
    handlers_.on_farewell();
  } else if (notice.isFailed()) {
    fail(decode(notice.getFailed()));
  } else if (!notice.isHeartbeat()) {
    handlers_.on_notice(peer, notice);
  } else if (notice.hasLastCall()) {
    neighbour.last_call = decode(notice.getLastCall());
  }
}

void ControlChannel::set_up(Milliseconds silence_limit, bool has_network_links) {
  silence_limit_ = silence_limit;
  has_network_links_ = has_network_links;
}

// Silence is counted in our own beats, so that a job which is suspended as a whole loses nobody.
void ControlChannel::beat() {
  const Milliseconds interval = std::clamp(silence_limit_ / 4, Milliseconds(1), Milliseconds(1000));
  next_beat_ = context_.after(interval, [this] { beat(); });
  const std::string notice = serialize<Notice>([&](Notice::Builder heartbeat) {
    heartbeat.setHeartbeat();
    if (const auto call = group_.calls().last()) encode(*call, heartbeat.initLastCall());
  });
  const auto send_to = [&](Neighbour& neighbour) {
    // A host confirms for a process that is stopped, or is slow to die.
    if (neighbour.silent_beats == 0 || neighbour.connection->is_confirmed())
      neighbour.in_reach = neighbour.last_beat;
    neighbour.last_beat = context_.now();
    neighbour.connection->send(notice);
  };
  for (auto& [peer, neighbour] : silent_) send_to(neighbour);
  for (const int peer : neighbours()) {
    Neighbour& neighbour = neighbours_.at(peer);
    if (neighbour.calls) continue;
    send_to(neighbour);
    if (neighbour.silent_beats++ * interval >= silence_limit_) {
      keep_silent(peer, neighbour);
      lose(peer, fmt::format("it has been silent for {} s, so its host is cut off or it is stopped",
                             std::chrono::duration<double>(silence_limit_).count()));
    }
  }
}

void ControlChannel::keep_silent(int peer, const Neighbour& neighbour) {
  silent_[peer] = {.connection = neighbour.connection,
                   .silent_beats = neighbour.silent_beats,
                   .last_beat = neighbour.last_beat,
                   .in_reach = neighbour.in_reach};
  neighbour.connection->listen(
      [this, peer](const Packet& packet, auto& /*descriptors*/) {
        if (packet.as<Notice>().isRegrouped()) handlers_.on_notice(peer, packet.as<Notice>());
      },
      [this, peer](const Error& /*cause*/) {
        note_end(peer, silent_.at(peer));
        silent_.erase(peer);
      });
}

void ControlChannel::note_end(int peer, const Neighbour& neighbour) {
  if (neighbour.calls || context_.now() - neighbour.in_reach < time_to_answer) {
    seen_to_end_.insert(peer);
  } else {
    may_have_missed_news_ = true;
  }
}

// The second look gives a farewell that is on its way the time to arrive.
void ControlChannel::watch_vital_signs() {
  next_look_ = context_.after(Milliseconds(200), [this] { watch_vital_signs(); });
  for (const int peer : neighbours()) {
    Neighbour& neighbour = neighbours_.at(peer);
    if (neighbour.seems_dead) {
      lose(peer, "it was killed, or exited without destroying its communicator");
    } else {
      neighbour.seems_dead = neighbour.vital_sign && !neighbour.vital_sign->is_held();
    }
  }
}

void ControlChannel::stop_timers() {
  context_.cancel(next_beat_);
  context_.cancel(next_look_);
}

void ControlChannel::lose(int peer, const std::string& how) {
  const std::optional<Signature> call = last_call_of(peer);
  neighbours_.erase(peer);
  if (leaving_) return;
  fail({ErrorKind::peer_lost,
        fmt::format("group \"{}\" lost rank {}: {}{}", group_.name(), peer, how,
                    call ? "; its last known call was " + describe(*call) : "")});
}

void ControlChannel::fail(const Error& cause) {
  group_.fail(cause);
  if (std::exchange(failure_told_, true)) return;
  tell_all(failure_notice());
  handlers_.on_failure();
}

std::string ControlChannel::failure_notice() const {
  return serialize<Notice>(
      [&](Notice::Builder notice) { encode(group_.cause(), notice.initFailed()); });
}

void ControlChannel::leave() {
  if (group_.failed() && !group_.fails_alone()) fail(group_.cause());
  tell_neighbours([](Notice::Builder notice) { notice.setLeft(); });
  stop_timers();
  leaving_ = true;
}

void ControlChannel::tell_all(const std::string& notice) {
  if (leaving_) return;
  for (const auto& [peer, neighbour] : neighbours_) neighbour.connection->send(notice);
  for (const auto& [peer, neighbour] : silent_) neighbour.connection->send(notice);
}

}  // namespace plait
