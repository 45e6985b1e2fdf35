#include "platform/trace/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

namespace plait {
namespace {

constexpr std::size_t most_open_calls = 32768;

/// Takes the next number off the text, and all that is before it.
bool take_number(std::string_view& text, std::int64_t& number) {
  const std::size_t start = text.find_first_of("-0123456789");
  if (start == std::string_view::npos) return false;
  const auto [rest, error] = std::from_chars(&text[start], text.data() + text.size(), number);
  text.remove_prefix(rest - text.data());
  return error == std::errc();
}

}  // namespace

TraceSummary::TraceSummary(std::string_view text) {
  take_number(text, dropped_events);
  std::array<std::int64_t, 9> row{};
  while (std::ranges::all_of(row, [&](std::int64_t& into) { return take_number(text, into); })) {
    const auto [group, call, parts, least_ns, most_ns, rank, process, thread, ns] = row;
    open_calls_.try_emplace(open_calls_.end(), {group, call},
                            OpenCall{parts, least_ns, most_ns, rank, {process, thread, ns}});
  }
}

std::string TraceSummary::text() const {
  std::int64_t forgotten_ns = INT64_MIN;
  if (open_calls_.size() > most_open_calls) {
    std::vector<std::int64_t> times;
    times.reserve(open_calls_.size());
    for (const auto& [key, call] : open_calls_) times.push_back(call.begin.ns);
    const auto newest_forgotten = times.end() - most_open_calls - 1;
    std::ranges::nth_element(times, newest_forgotten);
    forgotten_ns = *newest_forgotten;
  }
  std::string text = fmt::format(R"("dropped_events":{},"open_calls":")", dropped_events);
  for (const auto& [key, call] : open_calls_) {
    if (call.begin.ns <= forgotten_ns) continue;
    text += fmt::format("{} {} {} {} {} {} {} {} {};", key.first, key.second, call.parts,
                        call.least_ns, call.most_ns, call.late_rank, call.begin.process,
                        call.begin.thread, call.begin.ns);
  }
  return text + '"';
}

std::optional<LateRank> TraceSummary::add(const Arrival& arrival) {
  const std::int64_t score_ns =
      arrival.lateness == Lateness::by_start ? arrival.begin.ns : -arrival.duration_ns;
  const auto [entry, is_first] = open_calls_.try_emplace({arrival.seat.group, arrival.call});
  OpenCall& call = entry->second;
  call.least_ns = is_first ? score_ns : std::min(call.least_ns, score_ns);
  if (is_first || score_ns > call.most_ns) {
    call.most_ns = score_ns;
    call.late_rank = arrival.seat.rank;
    call.begin = arrival.begin;
  }
  if (++call.parts < arrival.seat.size) return std::nullopt;
  const LateRank late{call.late_rank, call.most_ns - call.least_ns, call.begin};
  open_calls_.erase(entry);
  return late;
}

}  // namespace plait
