#include "components/collective_planner/trace.hpp"

namespace plait {
namespace {

class TracingStage final : public Stage {
 public:
  TracingStage(const GroupSeat& seat, const std::function<void(const StageCall&)>& note)
      : seat_(seat), note_(note) {}

  [[nodiscard]] int size() const override { return seat_.size; }
  [[nodiscard]] int me() const override { return seat_.me; }
  [[nodiscard]] int root() const override { return seat_.root; }
  [[nodiscard]] int socket_of(int member) const override { return seat_.socket_of(member); }

  void send(int to, Share share) override { add(Verb::send, to, share); }
  void receive(int from, Share share) override { add(Verb::receive, from, share); }
  void contribute(int to, Share share) override { add(Verb::contribute, to, share); }
  void accumulate(int from, Share share) override { add(Verb::accumulate, from, share); }
  void copy_in(Share share) override { add(Verb::copy_in, me(), share); }
  void next_step() override { ++step_; }

 private:
  void add(Verb verb, int member, Share share) {
    note_({step_, verb, seat_.wrap(member), {seat_.wrap(share.block), share.way}});
  }

  GroupSeat seat_;
  const std::function<void(const StageCall&)>& note_;
  std::uint32_t step_ = 0;
};

}  // namespace

void trace(const Phase& phase, const GroupSeat& seat,
           const std::function<void(const StageCall&)>& note) {
  if (seat.size == 1 || (has_root(phase.collective) && seat.root < 0)) return;
  TracingStage stage(seat, note);
  perform(*phase.algorithm, phase.collective, stage);
}

}  // namespace plait
