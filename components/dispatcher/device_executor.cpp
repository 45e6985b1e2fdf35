// Chooses the way of each call on a device: through shared slots if a vote says so, and otherwise
// through the host's memory. Both run the same plan, so they give the same bits.

#include "components/dispatcher/device_executor.hpp"

#include <algorithm>
#include <numeric>

#include "components/dispatcher/queued_executor.hpp"
#include "components/dispatcher/shared_slots.hpp"
#include "components/dispatcher/staged_executor.hpp"
#include "components/dispatcher/vote.hpp"

namespace plait {
namespace {

class DeviceExecutor final : public Executable {
 public:
  DeviceExecutor(const Plan& plan, const Binding& binding, Device& device)
      : plan_(plan),
        binding_(binding),
        device_(device),
        slots_(binding.codec ? nullptr : binding.moves->shared_slots.get()),
        peers_(peers_of(plan)),
        ranks_(binding.group->size()),
        through_host_(binding.host_move != nullptr ? bind_plan_to_pinned_memory(plan, binding)
                                                   : bind_plan_to_queue(plan, binding)),
        vote_(*binding.group, peers_) {}

  Progress start(const Call& call) override {
    keep(call);
    phase_ = Phase::waiting;
    return step();
  }

  Progress step() override {
    switch (phase_) {
      case Phase::waiting:
        return device_.has_reached(call_.after) ? choose() : Progress::blocked;
      case Phase::voting:
      case Phase::confirming: {
        const Progress progress = vote_.step();
        return progress == Progress::done ? follow(vote_.result()) : progress;
      }
      case Phase::introducing:
        return slots_->introduce(peers_, call_.signature) ? confirm() : Progress::blocked;
      default:
        return running_->step();
    }
  }

  void request_wake(Obstacles& obstacles) override {
    switch (phase_) {
      case Phase::waiting:
        return device_.request_wake(call_.after);
      case Phase::voting:
      case Phase::confirming:
        return vote_.request_wake(obstacles);
      case Phase::introducing:
        return slots_->request_wake(peers_, obstacles);
      default:
        return running_->request_wake(obstacles);
    }
  }

  void cancel() noexcept override {
    if (phase_ == Phase::running) return running_->cancel();
    vote_.close_links();
  }

 private:
  /// The middle two are only for a plan's first call through slots, on any rank.
  enum class Phase : std::uint8_t { waiting, voting, introducing, confirming, running };

  void keep(const Call& call) {
    call_ = call;
    std::size_t kept = 0;
    for (const std::size_t** array :
         {&call_.input.counts, &call_.input.offsets, &call_.output.counts, &call_.output.offsets}) {
      if (*array == nullptr) continue;
      block_arrays_.resize(4 * ranks_);
      std::copy_n(*array, ranks_, &block_arrays_[kept]);
      *array = &block_arrays_[kept];
      kept += ranks_;
    }
  }

  /// In an uneven all-to-all only the vote can tell whether any rank has much.
  [[nodiscard]] bool knows_only_own_blocks() const {
    return call_.input.counts != nullptr && call_.output.counts != nullptr;
  }

  [[nodiscard]] bool is_large() const {
    const Collective collective = call_.signature.collective();
    std::size_t count = call_.signature.elements();
    if (knows_only_own_blocks()) {
      count = std::accumulate(call_.input.counts, call_.input.counts + ranks_, std::size_t{0});
    } else if (has_rank_blocks(collective) && even_form(collective) == collective) {
      count *= ranks_;
    }
    return ranks_ == 1 || count * size_of(binding_.type) >= device_.sharing().least_bytes;
  }

  Progress choose() {
    if (slots_ == nullptr || slots_->is_given_up || !(is_large() || knows_only_own_blocks()))
      return run(*through_host_);
    vote_.begin(call_.signature.number,
                (is_large() ? Ballot::is_large : 0) | (through_slots_ ? 0 : Ballot::needs_setup));
    phase_ = Phase::voting;
    return Progress::advanced;
  }

  Progress follow(const Ballot& result) {
    // A quick peer's failure may show in the first vote, but others still await this rank's key.
    slots_->is_given_up = phase_ == Phase::confirming && result.has(Ballot::setup_failed);
    if (result.has(Ballot::declines) || !result.has(Ballot::is_large) || slots_->is_given_up)
      return run(*through_host_);
    if (phase_ == Phase::confirming || !result.has(Ballot::needs_setup))
      return run(*through_slots_);
    phase_ = Phase::introducing;
    return Progress::advanced;
  }

  Progress confirm() {
    if (!through_slots_) bind_to_slots();
    vote_.begin_again(through_slots_ ? 0 : Ballot::setup_failed);
    phase_ = Phase::confirming;
    return Progress::advanced;
  }

  void bind_to_slots() {
    Binding binding = binding_;
    binding.slots = slots_;
    binding.scratch = slots_->scratch_for(plan_.scratch_slots);
    if ((plan_.scratch_slots > 0 && !binding.scratch) ||
        !std::ranges::all_of(peers_, [this](int peer) { return slots_->link_to(peer); }))
      return;
    Plan plan = plan_;
    plan.segment_bytes = slots_->frame_bytes();
    through_slots_ = bind_plan_to_queue(plan, binding);
  }

  Progress run(Executable& executable) {
    running_ = &executable;
    phase_ = Phase::running;
    return executable.start(call_);
  }

  Plan plan_;
  Binding binding_;
  Device& device_;
  SharedSlots* slots_;
  std::vector<int> peers_;
  std::size_t ranks_;
  std::shared_ptr<Executable> through_host_;
  std::shared_ptr<Executable> through_slots_;
  Vote vote_;

  // The call under way.
  Call call_;
  std::vector<std::size_t> block_arrays_;
  Phase phase_ = Phase::waiting;
  Executable* running_ = nullptr;
};

}  // namespace

std::shared_ptr<Executable> bind_plan_to_device(const Plan& plan, const Binding& binding,
                                                Device& device) {
  return std::make_shared<DeviceExecutor>(plan, binding, device);
}

}  // namespace plait
