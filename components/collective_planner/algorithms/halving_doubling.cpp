// H-D_R, recursive halving and doubling: log2 p steps, each an exchange with one partner.
//
// It runs on a power of two of *seats*. Each of the first seats is shared by two neighbours, until
// all members are seated. The first of the two plays the seat, for the blocks of both; the second
// is *surplus*: it hands over its data before the exchanges, and gets its result after them.
//
// In halving, partners split the blocks that they have, and each reduces one half. In doubling,
// they swap all that they have. The largest exchange is between the nearest seats.

#include <algorithm>
#include <bit>

#include "components/collective_planner/algorithms/algorithms.hpp"

namespace plait {
namespace {

using Transfer = void (Stage::*)(int, Share);

class Seating {
 public:
  explicit Seating(Stage& stage)
      : stage_(stage),
        me_(stage.me()),
        seats_(static_cast<int>(std::bit_floor(static_cast<unsigned>(stage.size())))),
        shared_(stage.size() - seats_),
        seat_(me_ < 2 * shared_ ? me_ / 2 : me_ - shared_) {}

  /// Which blocks pass between the two members of a seat.
  enum class Blocks { all, of_surplus, of_others };

  void merge(Transfer out, Transfer in, Blocks blocks) { within_seat(out, in, blocks); }
  void hand_back(Blocks blocks) { within_seat(&Stage::receive, &Stage::send, blocks); }

  void halve() {
    for (int bit = 1; bit < seats_; bit *= 2) {
      transfer(&Stage::contribute, bit, seat_ ^ bit);
      transfer(&Stage::accumulate, bit, seat_);
      stage_.next_step();
    }
  }

  void redouble() {
    for (int bit = seats_ / 2; bit > 0; bit /= 2) {
      transfer(&Stage::send, bit, seat_);
      transfer(&Stage::receive, bit, seat_ ^ bit);
      stage_.next_step();
    }
  }

 private:
  [[nodiscard]] int player_of(int seat) const { return seat + std::min(seat, shared_); }
  [[nodiscard]] bool is_surplus() const { return me_ != player_of(seat_); }

  /// With the partner across `bit`: the blocks of all seats that equal `like` up to that bit.
  void transfer(Transfer verb, int bit, int like) {
    if (is_surplus()) return;
    for (int seat = like % (2 * bit); seat < seats_; seat += 2 * bit) {
      for (int block = player_of(seat); block < player_of(seat + 1); ++block)
        (stage_.*verb)(player_of(seat_ ^ bit), block);
    }
  }

  void within_seat(Transfer of_surplus, Transfer of_player, Blocks blocks) {
    if (shared_ == 0) return;
    const int surplus = me_ | 1;
    for (int block = 0; seat_ < shared_ && block < stage_.size(); ++block) {
      if (blocks == Blocks::all || (blocks == Blocks::of_surplus) == (block == surplus))
        (stage_.*(is_surplus() ? of_surplus : of_player))(me_ ^ 1, block);
    }
    stage_.next_step();
  }

  Stage& stage_;
  int me_;
  int seats_;
  int shared_;
  int seat_;
};

class HalvingDoubling final : public Algorithm {
  using Blocks = Seating::Blocks;

 public:
  [[nodiscard]] std::string_view name() const override { return "H-D_R"; }

  void reduce_scatter(Stage& stage) const override {
    Seating seating(stage);
    seating.merge(&Stage::contribute, &Stage::accumulate, Blocks::all);
    seating.halve();
    seating.hand_back(Blocks::of_surplus);
  }

  void all_gather(Stage& stage) const override {
    Seating seating(stage);
    seating.merge(&Stage::send, &Stage::receive, Blocks::of_surplus);
    seating.redouble();
    seating.hand_back(Blocks::of_others);
  }

  void all_reduce(Stage& stage) const override {
    Seating seating(stage);
    seating.merge(&Stage::contribute, &Stage::accumulate, Blocks::all);
    seating.halve();
    seating.redouble();
    seating.hand_back(Blocks::all);
  }
};

}  // namespace

std::unique_ptr<Algorithm> make_halving_doubling() { return std::make_unique<HalvingDoubling>(); }

}  // namespace plait
