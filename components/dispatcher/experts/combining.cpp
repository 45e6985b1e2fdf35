// Results come back. A rank weighs its rows of a token and sums them, straight into a frame, in
// fp32 or fp64. The relay adds up its neighbours' sums in the order of their ranks, straight from
// their frames. It rounds a client's total to the rows' type, and sends that across. To a token of
// its own it first adds what the other servers have sent.
//
// A relay does its clients' tokens before its own, and keeps their totals until they are sent. So
// what crosses never waits for what crosses the other way.

#include <algorithm>
#include <array>

#include "components/dispatcher/experts/movement.hpp"
#include "platform/devices/cpu/kernels/weighted_sum.hpp"

namespace plait::experts {
namespace {

class Combining final : public Movement, Way {
 public:
  explicit Combining(const Way& way)
      : Way(way),
        neighbour_tokens_done_(relays.place_count()),
        server_tokens_done_(relays.server_count()) {}

  void begin(const ExpertCall& call) override {
    sums_ = weighted_sums(call.input.type);
    width_ = call.routing.width;
    element_bytes_ = size_of(call.input.type);
    rows_ = base_of(call.input);
    tokens_ = base_of(call.output);
    token_count_ = first_own() + call.tokens();
    held_.resize(std::max(held_.size(), first_own() * row_bytes()));
    for (const auto& [server, relay] : relays.relays)
      channels.to(relay).begin_receiving(itinerary.for_servers[server].tokens.size() * row_bytes());
    for (const auto& [client, rank] : relays.clients)
      channels.to(rank).begin_sending(itinerary.tokens_of(client) * row_bytes());
    for (const auto& [place, rank] : relays.neighbours) {
      Channel& channel = channels.to(rank);
      channel.begin_sending(itinerary.from_neighbours[place].tokens() * sum_bytes());
      channel.begin_receiving(itinerary.for_neighbours[place].tokens.size() * sum_bytes());
    }
    std::ranges::fill(neighbour_tokens_done_, 0);
    std::ranges::fill(server_tokens_done_, 0);
    begin_token(0);
  }

  bool step() override {
    bool advanced = false;
    for (const Relays::Peer& neighbour : relays.neighbours)
      advanced = hand_back(neighbour) || advanced;
    advanced = add_up() || advanced;
    for (const Relays::Peer& client : relays.clients) advanced = send_across(client) || advanced;
    return advanced;
  }

  [[nodiscard]] bool has_work_left() const override { return token_ < token_count_; }

 private:
  /// What fits into the first cache beside its sources.
  static constexpr std::size_t most_piece_bytes = 8192;

  [[nodiscard]] std::size_t first_own() const { return itinerary.first_held.back(); }
  [[nodiscard]] std::size_t row_bytes() const { return width_ * element_bytes_; }
  [[nodiscard]] std::size_t sum_bytes() const { return width_ * sums_.sum_bytes; }

  /// Sums `count` elements from `first` on, of this rank's rows of a token from that neighbour.
  void weigh(std::size_t place, std::size_t token, std::size_t first, std::size_t count,
             std::byte* sums) {
    rows_to_add_.clear();
    for (const Itinerary::Row& row : itinerary.from_neighbours[place].rows_of(token))
      rows_to_add_.push_back(
          {rows_ + (((row.index * width_) + first) * element_bytes_), row.weight});
    sums_.of_elements(rows_to_add_, count, sums);
  }

  bool hand_back(Relays::Peer neighbour) {
    return channels.to(neighbour.rank).send([&](std::size_t offset, std::span<std::byte> room) {
      for_each_piece(offset, room.size(), sum_bytes(), [&](const Piece& piece) {
        weigh(neighbour.index, piece.row, piece.start / sums_.sum_bytes,
              piece.bytes / sums_.sum_bytes, &room[piece.at]);
      });
    });
  }

  bool send_across(Relays::Peer client) {
    const std::size_t first = itinerary.first_held[client.index];
    return channels.to(client.rank)
        .send((std::max(token_, first) - first) * row_bytes(),
              [&](std::size_t offset, std::span<std::byte> room) {
                std::copy_n(&held_[(first * row_bytes()) + offset], room.size(), room.data());
              });
  }

  /// Finds who has a part of this held token.
  void begin_token(std::size_t token) {
    const auto is_next = [](const Itinerary::Share& share, std::size_t& done, std::size_t wanted) {
      if (done == share.tokens.size() || share.tokens[done] != wanted) return false;
      ++done;
      return true;
    };
    const auto has_part = [&](std::size_t place) {
      return is_next(itinerary.for_neighbours[place], neighbour_tokens_done_[place], token);
    };
    token_ = token;
    element_ = 0;
    near_.clear();
    far_.clear();
    own_part_.reset();
    std::size_t lower_ranks = 0;
    for (const auto& [place, rank] : relays.neighbours) {
      if (!has_part(place)) continue;
      near_.push_back(&channels.to(rank));
      if (rank < relays.rank) ++lower_ranks;
    }
    if (has_part(relays.own.place)) own_part_ = lower_ranks;
    if (token < first_own()) return;
    for (const auto& [server, relay] : relays.relays) {
      if (is_next(itinerary.for_servers[server], server_tokens_done_[server], token - first_own()))
        far_.push_back(&channels.to(relay));
    }
  }

  bool add_up() {
    std::size_t bytes = 0;
    while (has_work_left() && bytes < frames_per_step * channels.frame_bytes()) {
      const std::size_t count = count_elements_here();
      if (count == 0) break;
      add_up(count);
      bytes += count * sums_.sum_bytes;
      element_ += count;
      if (element_ == width_) begin_token(token_ + 1);
    }
    return bytes > 0;
  }

  /// Of the next elements of the token, those whose parts have all come.
  std::size_t count_elements_here() {
    std::size_t count = std::min(width_ - element_, most_piece_bytes / sums_.sum_bytes);
    for (Channel* channel : near_)
      count = std::min(count, channel->front().size() / sums_.sum_bytes);
    for (Channel* channel : far_) count = std::min(count, channel->front().size() / element_bytes_);
    return count;
  }

  void add_up(std::size_t count) {
    sums_to_add_.clear();
    for (Channel* channel : near_) sums_to_add_.push_back({channel->front().data()});
    if (own_part_) {
      const std::size_t place = relays.own.place;
      weigh(place, neighbour_tokens_done_[place] - 1, element_, count, own_sums_.data());
      sums_to_add_.insert(sums_to_add_.begin() + static_cast<std::ptrdiff_t>(*own_part_),
                          WeightedTerm{own_sums_.data()});
    }
    if (!far_.empty()) {
      rows_to_add_.clear();
      for (Channel* channel : far_) rows_to_add_.push_back({channel->front().data()});
      sums_.of_elements(rows_to_add_, count, far_sums_.data());
      sums_to_add_.push_back({far_sums_.data()});
    }
    std::byte* total = token_ < first_own() ? &held_[token_ * row_bytes()]
                                            : tokens_ + ((token_ - first_own()) * row_bytes());
    sums_.of_sums(sums_to_add_, count, total + (element_ * element_bytes_));
    for (Channel* channel : near_) channel->drop(count * sums_.sum_bytes);
    for (Channel* channel : far_) channel->drop(count * element_bytes_);
  }

  /// The totals of the clients' tokens.
  std::vector<std::byte> held_;
  alignas(64) std::array<std::byte, most_piece_bytes> own_sums_{};
  alignas(64) std::array<std::byte, most_piece_bytes> far_sums_{};
  std::vector<WeightedTerm> rows_to_add_;
  std::vector<WeightedTerm> sums_to_add_;

  // The call under way.
  WeightedSums sums_;
  std::size_t width_ = 0;
  std::size_t element_bytes_ = 0;
  const std::byte* rows_ = nullptr;
  std::byte* tokens_ = nullptr;
  std::size_t token_count_ = 0;
  /// Of each one's share, with the token under way.
  std::vector<std::size_t> neighbour_tokens_done_;
  std::vector<std::size_t> server_tokens_done_;

  // The held token under way, and who has parts of it.
  std::size_t token_ = 0;
  std::size_t element_ = 0;
  std::vector<Channel*> near_;
  std::vector<Channel*> far_;
  /// If this rank has one: where it goes among those of `near_`.
  std::optional<std::size_t> own_part_;
};

}  // namespace

std::unique_ptr<Movement> make_combining(const Way& way) {
  return std::make_unique<Combining>(way);
}

}  // namespace plait::experts
