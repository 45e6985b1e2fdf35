// Tokens go out. Only those of a relay's clients are kept on the way, so no link waits for another.

#include <algorithm>
#include <cstring>

#include "components/dispatcher/experts/movement.hpp"

namespace plait::experts {
namespace {

class Dispatching final : public Movement, Way {
 public:
  explicit Dispatching(const Way& way) : Way(way) {}

  void begin(const ExpertCall& call) override {
    row_bytes_ = call.row_bytes();
    tokens_ = base_of(call.input);
    rows_ = call.allocate ? allocate(call) : base_of(call.output);
    std::ranges::copy(std::as_bytes(std::span(itinerary.counts)), base_of(call.counts));
    const std::size_t filled = itinerary.row_count * row_bytes_;
    spare_ = {rows_ + filled, call.clears_spare_rows ? (call.room * row_bytes_) - filled : 0};
    held_.resize(std::max(held_.size(), itinerary.first_held.back() * row_bytes_));
    kept_ = 0;
    for (const auto& [server, relay] : relays.relays)
      channels.to(relay).begin_sending(itinerary.for_servers[server].tokens.size() * row_bytes_);
    for (const auto& [client, rank] : relays.clients)
      channels.to(rank).begin_receiving(itinerary.tokens_of(client) * row_bytes_);
    for (const auto& [place, rank] : relays.neighbours) {
      channels.to(rank).begin_sending(itinerary.for_neighbours[place].tokens.size() * row_bytes_);
      channels.to(rank).begin_receiving(itinerary.from_neighbours[place].tokens() * row_bytes_);
    }
  }

  bool step() override {
    bool advanced = false;
    for (const Relays::Peer& relay : relays.relays) advanced = send_across(relay) || advanced;
    for (const Relays::Peer& client : relays.clients) advanced = hold(client) || advanced;
    const std::size_t here = count_held();
    for (const Relays::Peer& neighbour : relays.neighbours)
      advanced = hand_on(neighbour, here) || advanced;
    advanced = keep_own(here) || advanced;
    for (const Relays::Peer& neighbour : relays.neighbours) advanced = take(neighbour) || advanced;
    return advanced || clear_spare();
  }

  [[nodiscard]] bool has_work_left() const override {
    return !spare_.empty() ||
           kept_ < itinerary.for_neighbours[relays.own.place].tokens.size() * row_bytes_;
  }

 private:
  [[nodiscard]] std::byte* allocate(const ExpertCall& call) const {
    void* rows = call.allocate(itinerary.row_count);
    if (rows == nullptr && itinerary.row_count > 0)
      throw Error(ErrorKind::system, "the allocator of a dispatch gave no memory for its rows");
    return static_cast<std::byte*>(rows);
  }

  [[nodiscard]] std::size_t step_bytes() const { return frames_per_step * channels.frame_bytes(); }

  /// The held tokens below this number are here.
  std::size_t count_held() {
    for (const auto& [client, rank] : relays.clients) {
      const Channel& channel = channels.to(rank);
      if (!channel.has_received_all())
        return itinerary.first_held[client] + (channel.received() / row_bytes_);
    }
    return SIZE_MAX;
  }

  [[nodiscard]] const std::byte* held(std::size_t token) const {
    const std::size_t first_own = itinerary.first_held.back();
    return token < first_own ? &held_[token * row_bytes_]
                             : tokens_ + ((token - first_own) * row_bytes_);
  }

  [[nodiscard]] std::size_t bytes_ready(std::size_t place, std::size_t here) const {
    const std::vector<std::size_t>& tokens = itinerary.for_neighbours[place].tokens;
    return (std::ranges::lower_bound(tokens, here) - tokens.begin()) * row_bytes_;
  }

  /// Fills frames with these held tokens, which count from `first`.
  [[nodiscard]] auto gathering(const Itinerary::Share& share, std::size_t first) const {
    return [this, &share, first](std::size_t offset, std::span<std::byte> room) {
      for_each_piece(offset, room.size(), row_bytes_, [&](const Piece& piece) {
        std::memcpy(&room[piece.at], held(first + share.tokens[piece.row]) + piece.start,
                    piece.bytes);
      });
    };
  }

  void copy_to_rows(std::size_t place, const Piece& piece, const std::byte* from) const {
    for (const Itinerary::Row& row : itinerary.from_neighbours[place].rows_of(piece.row))
      std::memcpy(rows_ + (row.index * row_bytes_) + piece.start, from, piece.bytes);
  }

  bool send_across(Relays::Peer relay) {
    return channels.to(relay.rank)
        .send(gathering(itinerary.for_servers[relay.index], itinerary.first_held.back()));
  }

  bool hold(Relays::Peer client) {
    const std::size_t start = itinerary.first_held[client.index] * row_bytes_;
    return channels.to(client.rank)
        .receive([&](std::size_t offset, std::span<const std::byte> bytes) {
          std::ranges::copy(bytes, &held_[start + offset]);
        });
  }

  bool hand_on(Relays::Peer neighbour, std::size_t here) {
    return channels.to(neighbour.rank)
        .send(bytes_ready(neighbour.index, here),
              gathering(itinerary.for_neighbours[neighbour.index], 0));
  }

  bool keep_own(std::size_t here) {
    const std::size_t place = relays.own.place;
    const std::size_t bytes = std::min(bytes_ready(place, here) - kept_, step_bytes());
    for_each_piece(kept_, bytes, row_bytes_, [&](const Piece& piece) {
      copy_to_rows(place, piece,
                   held(itinerary.for_neighbours[place].tokens[piece.row]) + piece.start);
    });
    kept_ += bytes;
    return bytes > 0;
  }

  bool take(Relays::Peer neighbour) {
    return channels.to(neighbour.rank)
        .receive([&](std::size_t offset, std::span<const std::byte> bytes) {
          for_each_piece(offset, bytes.size(), row_bytes_, [&](const Piece& piece) {
            copy_to_rows(neighbour.index, piece, &bytes[piece.at]);
          });
        });
  }

  bool clear_spare() {
    const std::span part = spare_.first(std::min(spare_.size(), step_bytes()));
    std::ranges::fill(part, std::byte{0});
    spare_ = spare_.subspan(part.size());
    return !part.empty();
  }

  /// The clients' tokens.
  std::vector<std::byte> held_;

  // The call under way.
  std::size_t row_bytes_ = 1;
  const std::byte* tokens_ = nullptr;
  std::byte* rows_ = nullptr;
  std::span<std::byte> spare_;
  /// Of the held tokens that are for this rank's own experts, in bytes.
  std::size_t kept_ = 0;
};

}  // namespace

std::unique_ptr<Movement> make_dispatching(const Way& way) {
  return std::make_unique<Dispatching>(way);
}

}  // namespace plait::experts
