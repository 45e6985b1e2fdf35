#include "components/dispatcher/vote.hpp"

#include <algorithm>
#include <bit>

namespace plait {
namespace {

Ballot read_ballot(const Link& link) { return std::bit_cast<Ballot>(link.read_note(Note::vote)); }

/// The links are open.
void show_ballot(const Group& group, std::span<const int> peers, Ballot ballot) {
  for (const int peer : peers) {
    Link& link = *group.link(Lane::collective, peer);
    link.write_note(Note::vote, std::bit_cast<std::uint64_t>(ballot));
    link.flush();
  }
}

}  // namespace

bool decline_vote(const Group& group, std::span<const int> peers, std::uint32_t call) {
  const bool is_asked = std::ranges::any_of(peers, [&](int peer) {
    return read_ballot(*group.link(Lane::collective, peer)).is_for(call);
  });
  if (is_asked) show_ballot(group, peers, {call, 1, Ballot::declines});
  return is_asked;
}

void Vote::begin(std::uint32_t call, std::uint16_t flags) {
  own_ = {.call = call};
  begin_again(flags);
}

void Vote::begin_again(std::uint16_t flags) {
  last_level_ = own_.level + group_.size();
  ++own_.level;
  own_.flags |= flags;
  is_shown_ = false;
}

Progress Vote::step() {
  int level = last_level_;
  for (const int peer : peers_) {
    Link* link = group_.link(Lane::collective, peer);
    if (link == nullptr) return Progress::blocked;
    const Ballot other = ballot_on(*link);
    own_.flags |= other.flags;
    level = std::min(level, other.level + 1);
  }
  const bool ends = own_.has(Ballot::declines) || level == last_level_;
  if (!ends && is_shown_ && level <= own_.level) return Progress::blocked;
  own_.level = std::max<int>(own_.level, level);
  show_ballot(group_, peers_, own_);
  is_shown_ = true;
  return ends ? Progress::done : Progress::advanced;
}

Ballot Vote::ballot_on(Link& link) const {
  // In this order: a peer that votes shows its ballot before it sends.
  Frame frame;
  const bool has_sent = link.peek(frame);
  const Ballot ballot = read_ballot(link);
  if (ballot.is_for(own_.call)) return ballot;
  return has_sent || !link.has_notes() ? Ballot{own_.call, 1, Ballot::declines} : Ballot{};
}

void Vote::request_wake(Obstacles& obstacles) const {
  for (const int peer : peers_) {
    Link* link = group_.link(Lane::collective, peer);
    if (link == nullptr) {
      obstacles.await_opening(group_, Lane::collective, peer);
      continue;
    }
    obstacles.await(*link, peer, [&] {
      const Ballot other = ballot_on(*link);
      return other.level >= own_.level || other.has(Ballot::declines);
    });
    link->request_wake();  // A peer that is level with this rank may still decline.
  }
}

void Vote::close_links() const noexcept {
  for (const int peer : peers_) {
    if (Link* link = group_.link(Lane::collective, peer)) link->close();
  }
}

}  // namespace plait
