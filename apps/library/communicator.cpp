// Making communicators, and what they can be asked besides calls.

#include "plait/communicator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "apps/library/communicator_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/startup/launcher.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

/// `swap(card, deadline)` returns all ranks' cards.
template <class Swap>
Communicator create(const Runtime& runtime, const Settings& settings, Seat seat, Swap swap,
                    bool crowded = false) {
  const Clock& clock = Access::core(runtime)->threads();
  const TimePoint deadline = later(clock.now(), settings.connect_timeout);
  auto state = std::make_unique<CommunicatorState>(runtime, settings, seat.rank, seat.size);
  const std::vector<std::string> cards = swap(state->card(), deadline);
  state->join(cards, time_until(deadline, clock.now(), Milliseconds(5000)), crowded);
  return Access::communicator(std::move(state));
}

Communicator create_at(const Runtime& runtime, const CommunicatorOptions& options, Seat seat,
                       const MeetingPoint& point) {
  return create(runtime, Settings(options), seat, [&](const std::string& card, TimePoint deadline) {
    return meet(*Access::core(runtime), point, seat, card, deadline);
  });
}

std::vector<std::string> gather_cards(Communicator& parent, const std::string& card,
                                      const std::vector<int>& of_ranks) {
  std::vector<std::size_t> lengths(parent.size());
  const std::array length{card.size()};
  parent.all_gather(length, lengths);
  std::vector<std::size_t> offsets(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), offsets.begin(), std::size_t{0});
  std::string all(offsets.back() + lengths.back(), '\0');
  parent.all_gather_v(card, all, {.counts = lengths});
  std::vector<std::string> cards;
  cards.reserve(of_ranks.size());
  for (const int rank : of_ranks) cards.push_back(all.substr(offsets[rank], lengths[rank]));
  return cards;
}

}  // namespace

Communicator Access::communicator(std::unique_ptr<CommunicatorState> state) {
  return Communicator(std::move(state));
}

Communicator::Communicator(std::unique_ptr<CommunicatorState> state) : state_(std::move(state)) {}
Communicator::Communicator(Communicator&& other) noexcept = default;
Communicator& Communicator::operator=(Communicator&& other) noexcept = default;
Communicator::~Communicator() = default;

Communicator Communicator::from_environment(const Runtime& runtime,
                                            const CommunicatorOptions& options) {
  const Launch launch = read_launch();
  return create_at(runtime, options, launch.seat, launch.point);
}

Communicator Communicator::from_token(const Runtime& runtime, const std::string& token, int rank,
                                      int size, const CommunicatorOptions& options) {
  return create_at(runtime, options, {rank, size}, parse_root_token(token));
}

Communicator Communicator::from_store(const Runtime& runtime, Store& store, int rank, int size,
                                      const CommunicatorOptions& options) {
  return create(runtime, Settings(options), {rank, size},
                [&](const std::string& card, TimePoint deadline) {
                  return swap_cards(store, options.name, {rank, size}, card,
                                    Access::core(runtime)->threads(), deadline);
                });
}

std::optional<Communicator> Communicator::split(int color, int key) {
  const CommunicatorState& parent = Access::state(*this);
  const std::array choice{color, key};
  std::vector<int> choices(2 * static_cast<std::size_t>(size()));
  all_gather(choice, choices);
  if (color < 0) {
    gather_cards(*this, "", {});
    return std::nullopt;
  }
  std::vector<int> members;
  for (int other = 0; other < size(); ++other) {
    if (choices[2 * other] == color) members.push_back(other);
  }
  std::ranges::stable_sort(members, {}, [&](int other) { return choices[(2 * other) + 1]; });
  const Seat seat{static_cast<int>(std::ranges::find(members, rank()) - members.begin()),
                  static_cast<int>(members.size())};
  Settings settings = parent.settings();
  settings.name += fmt::format("/{}", color);
  const auto swap = [&](const std::string& card, TimePoint /*deadline*/) {
    return gather_cards(*this, card, members);
  };
  return create(parent.runtime(), settings, seat, swap, parent.is_crowded());
}

int Communicator::rank() const { return Access::state(*this).rank(); }
int Communicator::size() const { return Access::state(*this).size(); }
std::string Communicator::last_algorithm() const { return Access::state(*this).last_algorithm(); }

void Communicator::abort() {
  const CommunicatorState& state = Access::state(*this);
  state.member().fail({ErrorKind::aborted, fmt::format("rank {} aborted group \"{}\"", state.rank(),
                                                       state.settings().name)});
}

}  // namespace plait
