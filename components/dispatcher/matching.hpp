#pragma once

// The two sides of a match, each kept by tag and source, so that finding one does not pass the
// others.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <optional>
#include <utility>
#include <vector>

#include "components/dispatcher/message_lane.hpp"

namespace plait {

/// Receives that wait for their messages.
class PostedReceives {
 public:
  explicit PostedReceives(std::pmr::memory_resource* memory) : receives_(memory) {}

  void add(Transfer& receive);
  /// Removes the oldest that matches; null if none does.
  Transfer* take(const Envelope& envelope);

 private:
  struct Posted {
    std::uint64_t number;
    Transfer* receive;
  };

  std::pmr::multimap<std::pair<int, int>, Posted> receives_;
  std::uint64_t added_ = 0;
};

/// Messages that wait for their receives.
class UnmatchedMessages {
 public:
  struct Message {
    Envelope envelope;
    std::pmr::vector<std::byte> data;
  };

  explicit UnmatchedMessages(std::pmr::memory_resource* memory)
      : messages_(memory), by_arrival_(memory) {}

  void add(Message message);
  /// Removes the oldest that matches, if any does.
  std::optional<Message> take(const Transfer& receive);
  /// What `take` would remove, or null.
  const Envelope* find(const Transfer& receive);

 private:
  struct Kept {
    std::uint64_t number;
    Message message;
  };
  using Messages = std::pmr::multimap<std::pair<int, int>, Kept>;

  Messages::iterator oldest_with_tag(int tag, int source);
  Messages::iterator oldest_with_any_tag(int source);
  Messages::iterator oldest_for(const Transfer& receive);
  void note_arrival(Messages::iterator kept);

  Messages messages_;
  /// The same by source and number. Only a group that has used `any_tag` pays for it.
  std::pmr::map<std::pair<int, std::uint64_t>, Messages::iterator> by_arrival_;
  bool keeps_arrivals_ = false;
  std::uint64_t added_ = 0;
};

}  // namespace plait
