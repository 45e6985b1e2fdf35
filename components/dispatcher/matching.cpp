// A multimap keeps equal keys in the order of their insertion, so the first of a key is its oldest.

#include "components/dispatcher/matching.hpp"

#include <algorithm>

namespace plait {

void PostedReceives::add(Transfer& receive) {
  receives_.emplace(std::pair(receive.tag, receive.peer), Posted{added_++, &receive});
}

Transfer* PostedReceives::take(const Envelope& envelope) {
  if (receives_.empty()) return nullptr;
  const auto none = receives_.end();
  auto oldest = none;
  const auto consider = [&](int tag) {
    for (const int source : {envelope.source, any_rank}) {
      const std::pair key(tag, source);
      const auto first = receives_.lower_bound(key);
      if (first == none || first->first != key) continue;
      if (oldest == none || first->second.number < oldest->second.number) oldest = first;
    }
  };
  consider(envelope.tag);
  static_assert(any_tag < 0, "it comes before all tags");
  if (receives_.begin()->first.first == any_tag) consider(any_tag);
  return oldest == none ? nullptr : receives_.extract(oldest).mapped().receive;
}

void UnmatchedMessages::add(Message message) {
  const std::pair key(message.envelope.tag, message.envelope.source);
  const auto kept = messages_.emplace(key, Kept{added_++, std::move(message)});
  if (keeps_arrivals_) note_arrival(kept);
}

void UnmatchedMessages::note_arrival(Messages::iterator kept) {
  by_arrival_.emplace(std::pair(kept->first.second, kept->second.number), kept);
}

std::optional<UnmatchedMessages::Message> UnmatchedMessages::take(const Transfer& receive) {
  const auto oldest = oldest_for(receive);
  if (oldest == messages_.end()) return std::nullopt;
  if (keeps_arrivals_) by_arrival_.erase({oldest->first.second, oldest->second.number});
  return std::move(messages_.extract(oldest).mapped().message);
}

const Envelope* UnmatchedMessages::find(const Transfer& receive) {
  const auto oldest = oldest_for(receive);
  return oldest == messages_.end() ? nullptr : &oldest->second.message.envelope;
}

auto UnmatchedMessages::oldest_for(const Transfer& receive) -> Messages::iterator {
  return receive.tag == any_tag ? oldest_with_any_tag(receive.peer)
                                : oldest_with_tag(receive.tag, receive.peer);
}

auto UnmatchedMessages::oldest_with_tag(int tag, int source) -> Messages::iterator {
  const auto none = messages_.end();
  auto oldest = none;
  for (auto first = messages_.lower_bound({tag, std::max(source, 0)}); first != none;
       first = messages_.upper_bound(first->first)) {
    if (first->first.first != tag || (source != any_rank && first->first.second != source)) break;
    if (oldest == none || first->second.number < oldest->second.number) oldest = first;
  }
  return oldest;
}

auto UnmatchedMessages::oldest_with_any_tag(int source) -> Messages::iterator {
  const auto none = messages_.end();
  if (!std::exchange(keeps_arrivals_, true)) {
    for (auto kept = messages_.begin(); kept != none; ++kept) note_arrival(kept);
  }
  auto oldest = none;
  for (auto first = by_arrival_.lower_bound({std::max(source, 0), 0}); first != by_arrival_.end();
       first = by_arrival_.lower_bound({first->first.first + 1, 0})) {
    const auto [sender, number] = first->first;
    if (source != any_rank && sender != source) break;
    if (oldest == none || number < oldest->second.number) oldest = first->second;
  }
  return oldest;
}

}  // namespace plait
