// A multimap keeps equal keys in the order of their insertion, so the first of a key is its oldest.

#include "components/dispatcher/matching.hpp"

#include <algorithm>

namespace plait {

void PostedReceives::add(Transfer& receive) {
  receives_.emplace(std::pair(receive.tag, receive.peer), Posted{added_++, &receive});
}

Transfer* PostedReceives::take(const Envelope& envelope) {
  const auto none = receives_.end();
  auto oldest = none;
  for (const int source : {envelope.source, any_rank}) {
    const std::pair key(envelope.tag, source);
    const auto first = receives_.lower_bound(key);
    if (first == none || first->first != key) continue;
    if (oldest == none || first->second.number < oldest->second.number) oldest = first;
  }
  return oldest == none ? nullptr : receives_.extract(oldest).mapped().receive;
}

void UnmatchedMessages::add(Message message) {
  const std::pair key(message.envelope.tag, message.envelope.source);
  messages_.emplace(key, Kept{added_++, std::move(message)});
}

std::optional<UnmatchedMessages::Message> UnmatchedMessages::take(const Transfer& receive) {
  const auto none = messages_.end();
  auto oldest = none;
  for (auto first = messages_.lower_bound({receive.tag, std::max(receive.peer, 0)}); first != none;
       first = messages_.upper_bound(first->first)) {
    const auto [tag, source] = first->first;
    if (tag != receive.tag || (receive.peer != any_rank && receive.peer != source)) break;
    if (oldest == none || first->second.number < oldest->second.number) oldest = first;
  }
  if (oldest == none) return std::nullopt;
  return std::move(messages_.extract(oldest).mapped().message);
}

}  // namespace plait
