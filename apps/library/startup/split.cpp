// The ranks of a `split` meet through all-gathers on the communicator that they come from.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "apps/library/communicator_state.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/startup/joining.hpp"
#include "apps/library/startup/layout_source.hpp"
#include "interfaces/host/current_error.hpp"
#include "plait/communicator.hpp"

namespace plait {
namespace {

using detail::Access;
using detail::CommunicatorState;

/// An all-gather that only another rank's `split` matches.
template <class T>
std::vector<T> gather_for_split(Communicator& whole, std::span<const T> own) {
  std::vector<T> all(own.size() * whole.size());
  const std::size_t bytes = own.size_bytes();
  MarshalledCall marshalled =
      marshal({.collective = Collective::all_gather,
               .input = {own.data(), bytes, DataType::uint8},
               .output = {all.data(), bytes * whole.size(), DataType::uint8}},
              whole.size());
  marshalled.call.signature.form =
      Signature::form_of(Collective::split, DataType::uint8, Op::sum, 0);
  Access::state(whole).submit(marshalled.kind, marshalled.call, {});
  return all;
}

std::vector<std::string> gather_cards(Communicator& whole, std::string card,
                                      const std::vector<int>& of_ranks) {
  const std::vector lengths = gather_for_split<std::size_t>(whole, std::array{card.size()});
  card.resize(std::ranges::max(lengths));
  const std::vector all = gather_for_split<char>(whole, card);
  std::vector<std::string> cards;
  cards.reserve(of_ranks.size());
  for (const int rank : of_ranks)
    cards.emplace_back(all.data() + (rank * card.size()), lengths[rank]);
  return cards;
}

std::optional<Communicator> split_off(Communicator& whole, int color, int key) {
  const CommunicatorState& parent = Access::state(whole);
  const std::vector choices = gather_for_split<int>(whole, std::array{color, key});
  if (color < 0) {
    for (int swap = 0; swap < Introduction::swaps; ++swap) gather_cards(whole, "", {});
    return std::nullopt;
  }
  std::vector<int> members;
  for (int other = 0; other < whole.size(); ++other) {
    if (choices[2 * other] == color) members.push_back(other);
  }
  std::ranges::stable_sort(members, {}, [&](int other) { return choices[(2 * other) + 1]; });
  const Seat seat = seat_among(members, whole.rank());
  Settings settings = parent.settings();
  settings.name += fmt::format("/{}", color);
  settings.layout = restrict_layout(settings.layout, members);
  settings.crowded = parent.is_crowded();
  return Access::communicator(
      join(parent.runtime(), settings,
           {.seat = seat,
            .swap = [&](const std::string& card) { return gather_cards(whole, card, members); },
            .deadline = later(Access::core(parent.runtime())->threads().now(),
                              std::min(settings.connect_timeout, settings.timeout)),
            .check =
                [&] {
                  if (parent.group().failed()) throw parent.group().cause();
                }}));
}

}  // namespace

std::optional<Communicator> Communicator::split(int color, int key) {
  const CommunicatorState& parent = Access::state(*this);
  try {
    return split_off(*this, color, key);
  } catch (...) {
    // The other ranks would wait for a card that is not coming.
    const Error cause = current_error();
    parent.order()->fail({cause.kind(), fmt::format("rank {} cannot split group \"{}\": {}", rank(),
                                                    parent.settings().name, cause.what())});
    throw parent.order()->failure();
  }
}

}  // namespace plait
