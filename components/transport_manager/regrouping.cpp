#include "components/transport_manager/regrouping.hpp"

#include <algorithm>
#include <utility>

#include "platform/net/authentication.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using schema::Handshake;

/// A healthy rank answers in much less than this.
constexpr Milliseconds slow_answer = 250ms;
constexpr Milliseconds tick = 50ms;
constexpr std::size_t most_probes = 64;

void say_ready(Connection& connection) {
  connection.send<Handshake>([](Handshake::Builder packet) { packet.setReady(); });
}

std::vector<int> ranks_in(capnp::List<bool>::Reader flags, int size) {
  std::vector<int> ranks;
  for (int rank = 0; rank < size && std::cmp_less(rank, flags.size()); ++rank) {
    if (flags[rank]) ranks.push_back(rank);
  }
  return ranks;
}

void mark_ranks(const std::vector<int>& ranks, capnp::List<bool>::Builder flags) {
  for (const int rank : ranks) flags.set(rank, true);
}

}  // namespace

void Regrouping::begin(Milliseconds patience, bool allows_minority, Handlers handlers) {
  stop();
  allows_minority_ = allows_minority;
  patience_ = std::min<Milliseconds>(patience, std::chrono::days(365));
  handlers_ = std::move(handlers);
  deadline_ = context_.now() + patience_;
  begun_ = true;
  for (const auto& report : reports_) say_ready(*report.second);
  go_on();
}

void Regrouping::stop() {
  context_.cancel(timer_);
  begun_ = false;
  candidate_ = {};
  probes_.clear();
  answered_.clear();
  out_.clear();
  unreachable_.clear();
  silent_.clear();
  dead_.clear();
  refusing_.clear();
}

void Regrouping::take_report(const Caller& caller) {
  caller.welcome();
  if (begun_) say_ready(*caller.connection);
  reports_[caller.rank] = caller.connection;
  caller.connection->listen(
      [](const Packet& /*packet*/, auto& /*descriptors*/) {},
      [this, rank = caller.rank](const Error& /*cause*/) { reports_.erase(rank); });
}

void Regrouping::go_on() {
  context_.cancel(timer_);
  timer_ = context_.after(tick, [this] { go_on(); });
  std::erase_if(probes_, [&](const auto& entry) {
    if (context_.now() - entry.second.since < time_to_answer) return false;
    note_silent(entry.first);
    return true;
  });
  if (candidate_.rank != rank_ && context_.now() >= candidate_.give_up)
    out_.insert(candidate_.rank);
  int lowest = 0;
  while (lowest < rank_ && out_.contains(lowest)) ++lowest;
  if (lowest != candidate_.rank) choose(lowest);
  lowest == rank_ ? lead() : follow();
}

void Regrouping::choose(int rank) {
  candidate_ = {.rank = rank};
  if (rank == rank_) {
    deadline_ = context_.now() + patience_;
    return;
  }
  candidate_.connection = directory_.dial(rank, directory_.shares_host_with(rank));
  say_hello(*candidate_.connection, rank_, Handshake::Purpose::REPORT);
  candidate_.connection->listen(
      [this](const Packet& packet, auto& /*descriptors*/) { hear(packet.as<Handshake>()); },
      [this, rank](const Error& cause) {
        out_.insert(rank);
        note_end(rank, cause);
        go_on();
      });
}

void Regrouping::hear(Handshake::Reader answer) {
  if (answer.isGoneOn()) {
    handlers_.on_too_late();
    return;
  }
  if (answer.isWelcome()) {
    candidate_.give_up = std::max(deadline_, context_.now() + slow_answer);
    return;
  }
  if (answer.isReady()) {
    // It may wait for a lower rank, and then as long again for the higher ones.
    candidate_.give_up = context_.now() + 2 * (patience_ + time_to_answer);
    return;
  }
  const Decision decision{.members = ranks_in(answer.getDecision().getMembers(), size_),
                          .absent = ranks_in(answer.getDecision().getAbsent(), size_),
                          .store_address = answer.getDecision().getStoreAddress()};
  if (std::ranges::count(decision.members, rank_) == 0 || decision.members[0] != candidate_.rank)
    throw Error(ErrorKind::internal, "a decision without us");
  conclude(decision);
}

// A candidate that is slow may have been cut off with its whole host, so the clocks of the ranks
// behind it start now, and not one after another.
void Regrouping::follow() {
  const auto asked = probes_.find(candidate_.rank);
  const bool slow = asked != probes_.end() && context_.now() - asked->second.since >= slow_answer;
  std::size_t wanted = slow ? most_probes : 1;
  for (int peer = candidate_.rank; peer < size_ && wanted > 0; ++peer) {
    if (peer == rank_ || out_.contains(peer)) continue;
    probe(peer);
    --wanted;
  }
}

void Regrouping::lead() {
  std::vector<int> unknown;
  for (int peer = rank_ + 1; peer < size_ && context_.now() < deadline_; ++peer) {
    if (!reports_.contains(peer) && !out_.contains(peer)) unknown.push_back(peer);
  }
  // Whatever the patience, each of the absent gets its time to answer. And a process that is dying
  // breaks its connections before it refuses them.
  if (unknown.empty()) {
    unknown = count().absent;
    std::erase_if(unknown, [&](int peer) {
      return silent_.contains(peer) || dead_.contains(peer) || answered_.contains(peer);
    });
  }
  if (unknown.empty()) {
    // One more tick lets a rank that was stopped itself hear whether the others have gone on.
    context_.cancel(timer_);
    timer_ = context_.after(tick, [this] { decide(); });
    return;
  }
  std::ranges::rotate(unknown, std::ranges::upper_bound(unknown, last_probed_));
  for (const int peer : unknown) {
    if (probes_.size() < most_probes) probe(last_probed_ = peer);
  }
}

void Regrouping::probe(int peer) {
  const auto answered = answered_.find(peer);
  if (probes_.contains(peer) ||
      (answered != answered_.end() && context_.now() - answered->second < slow_answer))
    return;
  const auto connection = directory_.dial_plainly(peer, directory_.shares_host_with(peer));
  probes_[peer] = {connection, context_.now()};
  say_hello(*connection, rank_, Handshake::Purpose::PROBE);
  connection->listen(
      [this, peer](const Packet& answer, auto& /*descriptors*/) {
        probes_.erase(peer);
        unreachable_.erase(peer);
        answered_[peer] = context_.now();
        if (answer.as<Handshake>().isGoneOn()) handlers_.on_too_late();
      },
      [this, peer](const Error& cause) {
        probes_.erase(peer);
        note_end(peer, cause);
        // The candidate's own connection says whether it has gone before or after its decision.
        if (dead_.contains(peer) && peer != candidate_.rank) out_.insert(peer);
      });
}

void Regrouping::note_end(int peer, const Error& cause) {
  answered_.erase(peer);
  const bool is_refused = means_nobody_listens(cause.what());
  const bool seems_alive = !directory_.shares_host_with(peer) && control_.is_connected_to(peer);
  if (is_refused && seems_alive) refusing_.insert(peer);
  if (is_refused && !seems_alive) {
    dead_.insert(peer);
  } else if (context_.now() - unreachable_.try_emplace(peer, context_.now()).first->second >=
             time_to_answer) {
    note_silent(peer);
  }
}

void Regrouping::note_silent(int peer) {
  silent_.insert(peer);
  out_.insert(peer);
}

Regrouping::Decision Regrouping::count() const {
  const bool is_walled_in =
      std::ranges::any_of(refusing_, [&](int peer) { return control_.is_connected_to(peer); });
  const auto is_dead = [&](int rank) {
    if (!dead_.contains(rank)) return false;
    if (directory_.shares_host_with(rank) || control_.saw_end_of(rank)) return true;
    return !is_walled_in && !control_.may_have_missed_news() && !once_absent_.contains(rank);
  };
  Decision decision;
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_ || (rank > rank_ && reports_.contains(rank))) {
      decision.members.push_back(rank);
    } else if (!is_dead(rank)) {
      decision.absent.push_back(rank);
    }
  }
  return decision;
}

void Regrouping::decide() {
  Decision decision = count();
  if (decision.is_majority() || allows_minority_) decision.store_address = handlers_.open_store();
  const std::string packet = serialize<Handshake>([&](Handshake::Builder handshake) {
    auto told = handshake.initDecision();
    told.setStoreAddress(decision.store_address);
    mark_ranks(decision.members, told.initMembers(size_));
    mark_ranks(decision.absent, told.initAbsent(size_));
  });
  std::erase_if(reports_, [&](const auto& report) { return report.first < rank_; });
  for (const auto& report : reports_) report.second->send(packet);
  conclude(decision);
}

void Regrouping::conclude(const Decision& decision) {
  stop();
  if (!decision.is_majority()) once_absent_.insert(decision.absent.begin(), decision.absent.end());
  handlers_.on_decision(decision);
}

}  // namespace plait
