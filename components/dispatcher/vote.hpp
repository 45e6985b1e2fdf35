#pragma once

// Whether a call passes through slots in the devices' memory. That takes other segments than the
// host's frames, so either all ranks do it or none.
//
// A rank that could do it *votes*: it shows a ballot in a note on each link of its plan. A ballot
// of level n has the flags of all ranks less than n links away, so one of the group's size proves
// that all ranks vote, and gives them the same flags. Any other rank just runs its plan. Its frames
// end a neighbour's vote, and so does the refusal that it shows once it has been blocked for a
// while. So a rank on the CPU pays nothing unless it waits anyway.

#include <cstdint>
#include <vector>

#include "interfaces/collective/obstacles.hpp"
#include "interfaces/host/resumable.hpp"

namespace plait {

struct Ballot {
  enum Flag : std::uint16_t { declines = 1, is_large = 2, needs_setup = 4, setup_failed = 8 };

  std::uint32_t call = 0;
  std::uint16_t level = 0;
  std::uint16_t flags = 0;

  [[nodiscard]] bool is_for(std::uint32_t number) const { return call == number && level != 0; }
  [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }
};

/// For a rank that does not vote in the call. It answers any peer that does, and says if one did.
bool decline_vote(const Group& group, std::span<const int> peers, std::uint32_t call);

class Vote {
 public:
  Vote(const Group& group, std::vector<int> peers) : group_(group), peers_(std::move(peers)) {}

  void begin(std::uint32_t call, std::uint16_t flags);
  /// After a vote that nobody declined: another one in the same call, with more flags.
  void begin_again(std::uint16_t flags);

  Progress step();
  /// Once it is done.
  [[nodiscard]] const Ballot& result() const { return own_; }

  void request_wake(Obstacles& obstacles) const;
  void close_links() const noexcept;

 private:
  /// The peer's ballot as far as it counts: of level 0 if it has not come to this call yet.
  [[nodiscard]] Ballot ballot_on(Link& link) const;

  const Group& group_;
  std::vector<int> peers_;
  Ballot own_;
  int last_level_ = 0;
  bool is_shown_ = false;
};

}  // namespace plait
