#include "components/dispatcher/experts/manifest.hpp"

#include <algorithm>
#include <span>

namespace plait::experts {

void Manifest::Totals::clear() {
  bad_choice = {};
  std::ranges::fill(loads, Load());
}

void Manifest::Totals::add(const Totals& other) {
  const std::int64_t rank = other.bad_choice.rank;
  if (rank >= 0 && (bad_choice.rank < 0 || rank < bad_choice.rank)) bad_choice = other.bad_choice;
  for (std::size_t i = 0; i < loads.size(); ++i) {
    loads[i].rows += other.loads[i].rows;
    loads[i].room += other.loads[i].room;
  }
}

std::size_t Manifest::fixed_bytes() const {
  return sizeof choice_count_ + sizeof(BadChoice) + (totals.loads.size() * sizeof(Load));
}

template <class Visit>
void Manifest::for_each_part(std::size_t offset, std::size_t bytes, Visit visit) {
  std::size_t at = 0;
  for (const std::span<std::byte> whole : {std::as_writable_bytes(std::span(&choice_count_, 1)),
                                           std::as_writable_bytes(std::span(&totals.bad_choice, 1)),
                                           std::as_writable_bytes(std::span(totals.loads)),
                                           std::as_writable_bytes(std::span(choices))}) {
    const std::size_t skipped = std::min(offset, whole.size());
    const std::span part = whole.subspan(skipped, std::min(whole.size() - skipped, bytes - at));
    visit(part, at);
    offset -= skipped;
    at += part.size();
  }
}

void Manifest::begin_sending(Channel& channel) {
  choice_count_ = choices.size();
  channel.begin_sending(fixed_bytes() + (choices.size() * sizeof(Choice)));
}

bool Manifest::send(Channel& channel) {
  return channel.send([this](std::size_t offset, std::span<std::byte> room) {
    for_each_part(offset, room.size(), [&](std::span<std::byte> part, std::size_t at) {
      std::ranges::copy(part, room.data() + at);
    });
  });
}

bool Manifest::receive(Channel& channel) {
  return channel.receive([&](std::size_t offset, std::span<const std::byte> bytes) {
    for_each_part(offset, bytes.size(), [&](std::span<std::byte> part, std::size_t at) {
      std::ranges::copy(bytes.subspan(at, part.size()), part.data());
    });
    if (offset + bytes.size() != fixed_bytes()) return;
    choices.resize(choice_count_);
    channel.expect_more(choices.size() * sizeof(Choice));
  });
}

}  // namespace plait::experts
