// Each rank sets its card. Once rank 0 has them all, it sets the *call*, and each answers. Then it
// sets the roster, which the others read and acknowledge: rank 0 often hosts the store, and must
// not go on, and perhaps exit, before that.
//
// A host's store outlives its ranks, so a card may be that of a rank which has timed out, or has
// been killed and started again. Hence the call, which only those answer who are still there. A
// rank that gives up, or finds a card of its own, *withdraws* from that meeting and goes to the
// next. Rank 0 then *adjourns* it in place of setting a roster, and all the others follow.
//
// With a death watch, a waiting rank watches rank 0 and the ranks on either side. If one is gone
// before it has done its part, the watcher says so under `lost`, which all look at.

#include "components/transport_manager/rendezvous/meeting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "interfaces/collective/encoding.hpp"
#include "interfaces/host/text.hpp"
#include "interfaces/schemas/peers.capnp.h"
#include "platform/net/packet.hpp"

namespace plait {
namespace {

using schema::Roster;
using Cards = std::vector<std::string>;

constexpr const char* withdrawn = "withdrawn";
constexpr const char* adjourned = "adjourned";
constexpr Milliseconds meeting_pulse_time{200};
/// For a rank that has come, even past the deadline.
constexpr Milliseconds least_reply_time{1000};

class Meeting {
 public:
  Meeting(Store& store, const std::string& name, Seat seat, const Clock& clock, TimePoint deadline,
          DeathWatch* deaths)
      : store_(store), seat_(seat), clock_(clock), deadline_(deadline), deaths_(deaths) {
    // Skip the meetings that this rank has been to, and those that ended without it.
    for (int number = 0;; ++number) {
      prefix_ = fmt::format("plait/{}/{}/", name, number);
      if (peek(card_key(seat.rank)) || peek(sign_key(seat.rank))) {
        withdraw();
      } else if (!peek(roster_key()) && !peek(lost_key())) {
        break;
      }
    }
  }

  /// Nothing if the meeting is adjourned.
  std::optional<Cards> attend(const std::string& card) {
    if (deaths_ != nullptr && deaths_->report_key.empty()) {
      deaths_->report_key = lost_key();
      store_.set(sign_key(seat_.rank), deaths_->sign());
      begin_watching();
    }
    store_.set(card_key(seat_.rank), card);
    std::optional<Cards> cards = seat_.rank == 0 ? collect() : read_roster();
    if (deaths_ != nullptr) cards ? begin_watching() : deaths_->start_over();
    return cards;
  }

 private:
  /// Does nothing if this rank has done its part. It completes a withdrawal that a kill cut short.
  void withdraw() {
    if (seat_.rank == 0) {
      set_if_absent(roster_key(), adjourned);
      set_if_absent(call_key(), "1");
    } else if (peek(seen_key(seat_.rank)).value_or(withdrawn) == withdrawn) {
      set_if_absent(seen_key(seat_.rank), withdrawn);
      set_if_absent(answer_key(seat_.rank), withdrawn);
      set_if_absent(card_key(seat_.rank), withdrawn);
    }
  }

  void conclude(const std::string& roster) {
    store_.set(roster_key(), roster);
    set_if_absent(call_key(), "1");
  }

  [[noreturn]] void fail_all(const Error& error) {
    conclude(serialize<Roster>([&](auto roster) { encode(error, roster.initFailure()); }));
    throw Error(error);
  }

  std::optional<Cards> collect() {
    Cards cards;
    for (int rank = 0; rank < seat_.size; ++rank) {
      std::optional<std::string> card = await(card_key(rank));
      if (!card) fail_all(name_the_missing());
      cards.push_back(std::move(*card));
    }
    store_.set(call_key(), "1");
    for (int rank = 1; rank < seat_.size; ++rank) {
      if (!await(answer_key(rank), least_reply_time)) fail_all(silence_of(rank));
      if (peek(seen_key(rank)) != withdrawn) continue;
      conclude(adjourned);
      return std::nullopt;
    }
    conclude(serialize<Roster>([&](Roster::Builder roster) {
      auto list = roster.initCards(cards.size());
      for (unsigned rank = 0; rank < cards.size(); ++rank) list.set(rank, data_of(cards[rank]));
    }));
    for (int rank = 1; rank < seat_.size; ++rank) {
      if (await(seen_key(rank), least_reply_time).value_or(withdrawn) == withdrawn)
        throw silence_of(rank);
    }
    return cards;
  }

  std::optional<Cards> read_roster() {
    std::optional<std::string> bytes;
    if (await(call_key())) {
      store_.set(answer_key(seat_.rank), "1");
      bytes = await(roster_key(), least_reply_time);
    }
    if (!bytes) {
      withdraw();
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

  static Error silence_of(int rank) {
    return {ErrorKind::timeout,
            fmt::format("start-up timed out: rank {} came, but then fell silent", rank)};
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
  void set_if_absent(const std::string& key, const std::string& value) {
    if (!peek(key)) store_.set(key, value);
  }
  std::optional<std::string> await(const std::string& key, Milliseconds least = {}) {
    const TimePoint deadline = std::max(deadline_, clock_.now() + least);
    while (deaths_ != nullptr && clock_.now() + meeting_pulse_time < deadline) {
      if (std::optional<std::string> value = store_.get(key, meeting_pulse_time)) return value;
      look_for_deaths();
    }
    return store_.get(key, time_until(deadline, clock_.now()));
  }

  [[nodiscard]] std::set<int> watched_ranks() const {
    std::set<int> ranks{0, (seat_.rank + 1) % seat_.size, std::max(seat_.rank - 1, 0)};
    ranks.erase(seat_.rank);
    return ranks;
  }

  void begin_watching() {
    for (const int rank : watched_ranks()) {
      if (deaths_->knows(rank)) continue;
      if (const auto sign = peek(sign_key(rank))) deaths_->watch(rank, *sign);
    }
  }

  void look_for_deaths() {
    begin_watching();
    std::set<int> gone = watched_ranks();
    std::erase_if(gone, [&](int rank) {
      return !deaths_->is_gone(rank) || peek(rank == 0 ? roster_key() : seen_key(rank));
    });
    // Only now, since a rank that has reported a death is soon gone too.
    const std::optional<std::string> reported = peek(deaths_->report_key);
    if (!reported && gone.empty()) return;
    const std::string lost =
        reported ? *reported : fmt::format("rank {} was lost during start-up", *gone.begin());
    for (const std::string& key : {deaths_->report_key, lost_key()}) set_if_absent(key, lost);
    throw Error(ErrorKind::peer_lost, lost);
  }

  [[nodiscard]] std::string card_key(int rank) const {
    return fmt::format("{}card/{}", prefix_, rank);
  }
  [[nodiscard]] std::string answer_key(int rank) const {
    return fmt::format("{}answer/{}", prefix_, rank);
  }
  [[nodiscard]] std::string seen_key(int rank) const {
    return fmt::format("{}seen/{}", prefix_, rank);
  }
  [[nodiscard]] std::string sign_key(int rank) const {
    return fmt::format("{}sign/{}", prefix_, rank);
  }
  [[nodiscard]] std::string call_key() const { return prefix_ + "call"; }
  [[nodiscard]] std::string lost_key() const { return prefix_ + "lost"; }
  [[nodiscard]] std::string roster_key() const { return prefix_ + "roster"; }

  Store& store_;
  Seat seat_;
  const Clock& clock_;
  TimePoint deadline_;
  DeathWatch* deaths_;
  std::string prefix_;
};

}  // namespace

std::vector<std::string> swap_cards(Store& store, const std::string& name, Seat seat,
                                    const std::string& card, const Clock& clock, TimePoint deadline,
                                    DeathWatch* deaths) {
  if (seat.size == 1) return {card};
  std::optional<Cards> cards;
  while (!cards) cards = Meeting(store, name, seat, clock, deadline, deaths).attend(card);
  return std::move(*cards);
}

}  // namespace plait
