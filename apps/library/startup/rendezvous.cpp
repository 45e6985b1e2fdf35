// Each rank sets its card. Rank 0 collects them and sets the roster, which the others read and
// acknowledge: rank 0 often hosts the store, and must not go on, and perhaps exit, before that.
//
// A rank that times out withdraws in place of acknowledging, and its next try is at the next
// meeting. Rank 0 then adjourns this one in place of setting a roster, and all go on to that one.

#include "apps/library/startup/rendezvous.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interfaces/encoding.hpp"
#include "interfaces/schemas/peers.capnp.h"
#include "interfaces/text.hpp"
#include "platform/packet.hpp"

namespace plait {
namespace {

using schema::Roster;
using Cards = std::vector<std::string>;

constexpr const char* withdrawn = "withdrawn";
constexpr const char* adjourned = "adjourned";

class Meeting {
 public:
  Meeting(Store& store, const std::string& name, Seat seat, const Clock& clock, TimePoint deadline)
      : store_(store), seat_(seat), clock_(clock), deadline_(deadline) {
    // Skip the meetings that this rank has been to, and those that ended without it.
    for (int number = 0; prefix_.empty() || peek(card_key(seat.rank)) || peek(roster_key());
         ++number) {
      prefix_ = fmt::format("plait/{}/{}/", name, number);
    }
  }

  /// Nothing if the meeting is adjourned.
  std::optional<Cards> attend(const std::string& card) {
    store_.set(card_key(seat_.rank), card);
    return seat_.rank == 0 ? collect() : read_roster();
  }

 private:
  std::optional<Cards> collect() {
    Cards cards;
    for (int rank = 0; rank < seat_.size; ++rank) {
      std::optional<std::string> card = await(card_key(rank));
      if (!card) {
        const Error error = name_the_missing();
        store_.set(roster_key(),
                   serialize<Roster>([&](auto roster) { encode(error, roster.initFailure()); }));
        throw Error(error);
      }
      cards.push_back(std::move(*card));
    }
    for (int rank = 1; rank < seat_.size; ++rank) {
      if (peek(seen_key(rank)) != withdrawn) continue;
      store_.set(roster_key(), adjourned);
      return std::nullopt;
    }
    store_.set(roster_key(), serialize<Roster>([&](Roster::Builder roster) {
                 auto list = roster.initCards(cards.size());
                 for (unsigned rank = 0; rank < cards.size(); ++rank)
                   list.set(rank, data_of(cards[rank]));
               }));
    for (int rank = 1; rank < seat_.size; ++rank) {
      const Milliseconds time_left = time_until(deadline_, clock_.now(), Milliseconds(1000));
      if (store_.get(seen_key(rank), time_left).value_or(withdrawn) == withdrawn) {
        throw Error(ErrorKind::timeout,
                    fmt::format("start-up timed out: rank {} came, but then fell silent", rank));
      }
    }
    return cards;
  }

  std::optional<Cards> read_roster() {
    const std::optional<std::string> bytes = await(roster_key());
    if (!bytes) {
      store_.set(seen_key(seat_.rank), withdrawn);
      throw name_the_missing();
    }
    if (*bytes == adjourned) return std::nullopt;
    store_.set(seen_key(seat_.rank), "1");
    const Packet packet(*bytes);
    const auto roster = packet.as<Roster>();
    if (roster.isFailure()) throw decode(roster.getFailure());
    if (std::cmp_not_equal(roster.getCards().size(), seat_.size)) {
      throw Error(ErrorKind::mismatch,
                  fmt::format("rank {} expects {} ranks, but rank 0 expects {}", seat_.rank,
                              seat_.size, roster.getCards().size()));
    }
    Cards cards;
    for (const auto card : roster.getCards()) cards.emplace_back(text_of(card));
    return cards;
  }

  Error name_the_missing() {
    std::vector<int> missing;
    for (int rank = 0; rank < seat_.size; ++rank) {
      if (!peek(card_key(rank))) missing.push_back(rank);
    }
    if (missing.empty())
      return {ErrorKind::timeout,
              "start-up timed out just as the last rank came, or rank 0 fell silent"};
    return {ErrorKind::timeout, fmt::format("start-up timed out: {} of {} did not come; "
                                            "PLAIT_CONNECT_TIMEOUT sets how long to wait",
                                            describe_ranks(missing), seat_.size)};
  }

  std::optional<std::string> peek(const std::string& key) {
    return store_.get(key, Milliseconds(0));
  }
  std::optional<std::string> await(const std::string& key) {
    return store_.get(key, time_until(deadline_, clock_.now()));
  }

  [[nodiscard]] std::string card_key(int rank) const {
    return fmt::format("{}card/{}", prefix_, rank);
  }
  [[nodiscard]] std::string seen_key(int rank) const {
    return fmt::format("{}seen/{}", prefix_, rank);
  }
  [[nodiscard]] std::string roster_key() const { return prefix_ + "roster"; }

  Store& store_;
  Seat seat_;
  const Clock& clock_;
  TimePoint deadline_;
  std::string prefix_;
};

}  // namespace

Milliseconds time_until(TimePoint deadline, TimePoint now, Milliseconds least) {
  // A year stands for no end, since a host's store will add this to a time of its own.
  constexpr Milliseconds year = std::chrono::days(365);
  return std::clamp(std::chrono::ceil<Milliseconds>(deadline - now), least, year);
}

std::vector<std::string> swap_cards(Store& store, const std::string& name, Seat seat,
                                    const std::string& card, const Clock& clock,
                                    TimePoint deadline) {
  if (seat.size == 1) return {card};
  std::optional<Cards> cards;
  while (!cards) cards = Meeting(store, name, seat, clock, deadline).attend(card);
  return std::move(*cards);
}

}  // namespace plait
