#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "components/dispatcher/experts/manifest.hpp"
#include "interfaces/collective/expert_call.hpp"

namespace plait::experts {

/// Which tokens take which hop, and in which rows they end. A dispatch and a combine both work it
/// out from the choices, by passing manifests along the two hops. So nothing is kept between calls.
///
/// A relay numbers the tokens that it *holds*: those that each of its clients sends it, and then
/// all of its own.
class Itinerary {
 public:
  /// What goes to one rank.
  struct Share {
    explicit Share(std::size_t ranks) : manifest(ranks) {}
    void clear();
    void add(std::size_t token, Choice choice);

    Manifest manifest;
    /// In rising order.
    std::vector<std::size_t> tokens;
  };

  /// A row of this rank's experts.
  struct Row {
    std::size_t index;
    double weight;
  };

  /// What one neighbour has for this rank's experts.
  struct Arrivals {
    [[nodiscard]] std::size_t tokens() const { return starts.size() - 1; }
    [[nodiscard]] std::span<const Row> rows_of(std::size_t token) const {
      return std::span(rows).subspan(starts[token], starts[token + 1] - starts[token]);
    }

    std::vector<Row> rows;
    std::vector<std::size_t> starts;
  };

  Itinerary(const Relays& relays, Channels& channels);

  void begin(const ExpertCall& call);
  /// Whether it got any further.
  bool step();
  [[nodiscard]] bool has_all_manifests() const { return has_forwarded_ && channels_.are_idle(); }
  /// Once it has. It fills in the rest, unless it returns why all ranks refuse the call.
  std::optional<std::string> finish(const ExpertCall& call);

  [[nodiscard]] std::size_t tokens_of(std::size_t client) const {
    return first_held[client + 1] - first_held[client];
  }

  /// By server: this rank's own tokens.
  std::vector<Share> for_servers;
  /// By place: those that it holds.
  std::vector<Share> for_neighbours;
  std::vector<Arrivals> from_neighbours;
  /// Among those that it holds: the first of each client, and lastly of its own.
  std::vector<std::size_t> first_held;
  /// Of each of this rank's experts, and of all of them.
  std::vector<std::int64_t> counts;
  std::size_t row_count = 0;

 private:
  void read_choices(const ExpertCall& call);
  void forward();
  void hand_on(std::size_t token, const Choice& choice);
  [[nodiscard]] const Manifest& manifest_from(std::size_t place) const;
  [[nodiscard]] std::optional<std::string> find_fault(const ExpertCall& call) const;
  std::size_t& next_row_for(const Choice& choice);
  void place_rows();

  const Relays& relays_;
  Channels& channels_;
  std::vector<Manifest> client_manifests_;
  std::vector<Manifest> neighbour_manifests_;

  // The call under way.
  std::uint32_t experts_per_rank_ = 1;
  bool has_forwarded_ = false;
  Manifest::Totals totals_;
  /// By this rank's expert, and then by the token's rank.
  std::vector<std::size_t> next_rows_;
};

}  // namespace plait::experts
