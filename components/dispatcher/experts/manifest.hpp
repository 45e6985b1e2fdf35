#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "components/dispatcher/experts/channels.hpp"

namespace plait::experts {

/// One token's choice of one expert. A token's choices follow each other.
struct Choice {
  /// The token's rank.
  std::uint32_t source;
  std::uint32_t expert : 31;
  /// Of its token, in this manifest.
  std::uint32_t is_first : 1;
  double weight;
};

/// What a rank has for one hop, ahead of the tokens themselves.
///
/// It also carries what decides whether the call is refused, for the whole group. A relay adds up
/// that of its clients, and a rank that of its neighbours. So all ranks come to the same totals,
/// with no further exchange.
class Manifest {
 public:
  struct BadChoice {
    std::int64_t rank = -1;
    std::int64_t token = 0;
    std::int64_t expert = 0;
  };

  struct Load {
    std::uint64_t rows = 0;
    std::uint64_t room = 0;
  };

  struct Totals {
    /// The first of the lowest rank that has one.
    BadChoice bad_choice = {};
    /// By rank.
    std::vector<Load> loads = {};

    void clear();
    void add(const Totals& other);
  };

  explicit Manifest(std::size_t ranks) : totals{.loads = std::vector<Load>(ranks)} {}

  // As the methods of `Channel`.
  void begin_sending(Channel& channel);
  bool send(Channel& channel);
  void begin_receiving(Channel& channel) const { channel.begin_receiving(fixed_bytes()); }
  bool receive(Channel& channel);

  Totals totals;
  std::vector<Choice> choices;

 private:
  /// Of all that comes before the choices.
  [[nodiscard]] std::size_t fixed_bytes() const;
  /// Calls `visit(part, at)` for the parts that make up `bytes` of its message from `offset` on.
  template <class Visit>
  void for_each_part(std::size_t offset, std::size_t bytes, Visit visit);

  std::uint64_t choice_count_ = 0;
};

}  // namespace plait::experts
