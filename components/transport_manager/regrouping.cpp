#include "components/transport_manager/regrouping.hpp"

#include <algorithm>
#include <utility>

namespace plait {
namespace {

using namespace std::chrono_literals;
using schema::Handshake;

/// A rank whose actors do not answer in this time is stopped or cut off.
constexpr Milliseconds time_to_answer = 3s;
constexpr Milliseconds tick = 50ms;
constexpr std::size_t most_probes = 64;

}  // namespace

void Regrouping::begin(Milliseconds patience, Handlers handlers) {
  stop();
  patience_ = patience;
  handlers_ = std::move(handlers);
  report_to(0);
}

void Regrouping::stop() {
  context_.cancel(timer_);
  to_leader_.reset();
  probes_.clear();
  out_.clear();
}

void Regrouping::take_report(const Caller& caller) {
  caller.welcome();
  reports_[caller.rank] = caller.connection;
  caller.connection->listen(
      [](const Packet& /*packet*/, auto& /*descriptors*/) {},
      [this, rank = caller.rank](const Error& /*cause*/) { reports_.erase(rank); });
}

void Regrouping::wait_for_leader(int candidate, Milliseconds time) {
  context_.cancel(timer_);
  timer_ = context_.after(time, [this, candidate] { report_to(candidate + 1); });
}

void Regrouping::report_to(int candidate) {
  stop();
  if (candidate == rank_) {
    deadline_ = later(context_.now(), patience_);
    lead();
    return;
  }
  to_leader_ = directory_.dial(candidate, directory_.shares_host_with(candidate));
  say_hello(*to_leader_, rank_, Handshake::Purpose::REPORT);
  wait_for_leader(candidate, time_to_answer);
  to_leader_->listen(
      [this, candidate](const Packet& packet, auto& /*descriptors*/) {
        const auto answer = packet.as<Handshake>();
        if (!answer.isDecision()) {
          // It may take its time to begin, and as long again to wait for the others.
          wait_for_leader(
              candidate,
              (2 * std::min<Milliseconds>(patience_, std::chrono::days(365))) + time_to_answer);
          return;
        }
        Decision decision{.members = {}, .store_address = answer.getDecision().getStoreAddress()};
        const auto members = answer.getDecision().getMembers();
        for (int rank = 0; rank < size_ && std::cmp_less(rank, members.size()); ++rank) {
          if (members[rank]) decision.members.push_back(rank);
        }
        if (std::ranges::count(decision.members, rank_) == 0 || decision.members[0] != candidate)
          throw Error(ErrorKind::internal, "a decision without us");
        stop();
        handlers_.on_decision(decision);
      },
      [this, candidate](const Error& /*cause*/) { report_to(candidate + 1); });
}

void Regrouping::lead() {
  std::erase_if(probes_, [&](const auto& entry) {
    return context_.now() - entry.second.since >= time_to_answer && out_.insert(entry.first).second;
  });
  std::vector<int> unknown;
  for (int peer = rank_ + 1; peer < size_; ++peer) {
    if (!reports_.contains(peer) && !out_.contains(peer)) unknown.push_back(peer);
  }
  if (unknown.empty() || context_.now() >= deadline_) {
    // One more tick lets a rank that was stopped itself hear whether the others have gone on.
    timer_ = context_.after(tick, [this] { decide(); });
    return;
  }
  timer_ = context_.after(tick, [this] { lead(); });
  std::ranges::rotate(unknown, std::ranges::upper_bound(unknown, last_probed_));
  for (const int peer : unknown) {
    if (probes_.size() < most_probes && !probes_.contains(peer)) probe(last_probed_ = peer);
  }
}

void Regrouping::probe(int peer) {
  const auto connection = directory_.dial(peer, directory_.shares_host_with(peer));
  probes_[peer] = {connection, context_.now()};
  say_hello(*connection, rank_, Handshake::Purpose::PROBE);
  connection->listen(
      [this, peer](const Packet& /*welcome*/, auto& /*descriptors*/) { probes_.erase(peer); },
      [this, peer](const Error& /*cause*/) {
        probes_.erase(peer);
        out_.insert(peer);
      });
}

void Regrouping::decide() {
  stop();
  Decision decision{.members = {rank_}, .store_address = handlers_.open_store()};
  std::erase_if(reports_, [&](const auto& report) { return report.first < rank_; });
  for (const auto& report : reports_) decision.members.push_back(report.first);
  const std::string packet = serialize<Handshake>([&](Handshake::Builder handshake) {
    handshake.initDecision().setStoreAddress(decision.store_address);
    auto members = handshake.getDecision().initMembers(size_);
    for (const int member : decision.members) members.set(member, true);
  });
  for (const auto& report : reports_) report.second->send(packet);
  handlers_.on_decision(decision);
}

}  // namespace plait
