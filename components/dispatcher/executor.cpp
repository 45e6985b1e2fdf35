#include "components/dispatcher/executor.hpp"

#include "components/dispatcher/cache_policy.hpp"
#include "components/dispatcher/device_executor.hpp"
#include "components/dispatcher/plan_walk.hpp"
#include "interfaces/collective/limits.hpp"

namespace plait {
namespace {

/// Moves on the calling thread. Incoming frames are read where they are, and results are written
/// straight into outgoing frames, so a step is one pass over its bytes.
class InlineExecutor final : public Executable {
 public:
  InlineExecutor(const Plan& plan, Binding binding, MoveKernel kernel, const DeviceProfile& profile)
      : walk_(plan, std::move(binding)), move_(kernel), policy_(cache_policy_of(profile)) {}

  Progress start(const Call& call) override {
    const std::size_t all_bytes = walk_.begin_call(call);
    streaming_ = all_bytes >= policy_.streams_from;
    prefetching_ = all_bytes >= policy_.prefetches_from;
    if (walk_.longest_bytes() >= least_run_bytes && all_bytes < policy_.offers_runs_below)
      announce_runs();
    return step();
  }

  [[gnu::noinline]] Progress step() override {
    return walk_.advance([this](Step& step) { return run(step); });
  }

  void request_wake(Obstacles& obstacles) override { walk_.request_wake(obstacles); }
  void cancel() noexcept override { walk_.close_links(); }

 private:
  using Port = Program::Port;
  using Step = Program::Step;

  [[gnu::noinline]] void announce_runs() {
    if (reduces(walk_.signature().collective()) || !walk_.has_links()) return;
    for (const auto& [port, slice, is_cheap] : walk_.program().outgoing_runs) {
      if (!is_cheap || policy_.offers_cheap_runs)
        port->link->will_send({slice->at(0), slice->bytes});
    }
    for (const auto& [port, slice, is_cheap] : walk_.program().incoming_runs) {
      port->link->will_receive(walk_.signature().of_block(slice->block_count),
                               {slice->at(0), slice->bytes});
    }
  }

  [[gnu::always_inline]] bool run(Step& step) {
    Move move = walk_.move_of(step);
    const std::size_t bytes = move.bytes;
    const Signature signature = walk_.signature_of(step);
    if (!walk_.add_sources(step, signature, move)) return false;
    for (const Port* lender : step.lenders) {
      if (!lender->link->returned(lender->ticket)) return false;
    }
    const std::size_t offset = walk_.offset();
    const std::byte* home = bytes >= Link::least_in_place_bytes && step.home != nullptr
                                ? step.home->at(offset)
                                : nullptr;
    for (Port& port : step.destinations) {
      std::byte* destination =
          port.link == nullptr ? port.place->at(offset) : port.link->reserve(bytes);
      if (port.link != nullptr) {
        if (destination == nullptr) return false;
        port.in_place = home != nullptr && port.link->sends_in_place(home, bytes, step.may_lend);
        if (port.in_place) continue;
      }
      walk_.add_destination(destination, move);
    }

    move.streaming = streaming_ && step.may_stream;
    if (prefetching_ && step.ahead != nullptr) {
      const std::size_t next = offset + walk_.segment_bytes();
      if (next < step.ahead->bytes) move.ahead = step.ahead->at(next);
    }
    if (bytes != 0 && move.destination_count != 0) move_(move);
    if (Coder* rounder = walk_.rounder_of(step)) round_results(*rounder, move);

    if (!walk_.release_sources(step)) return false;
    for (Port& port : step.destinations) {
      if (port.link == nullptr) continue;
      if (port.in_place) {
        port.ticket = port.link->send_in_place({signature, home, bytes});
      } else {
        port.link->commit(signature, bytes);
      }
    }
    return true;
  }

  [[gnu::noinline]] static void round_results(Coder& rounder, const Move& move) {
    for (std::byte* result : std::span(move.destinations, move.destination_count))
      rounder.round({result, move.bytes});
  }

  PlanWalk walk_;
  MoveKernel move_;
  CachePolicy policy_;
  bool streaming_ = false;
  bool prefetching_ = false;
};

}  // namespace

std::shared_ptr<Executable> bind_plan(const Plan& plan, Binding binding, Device& device) {
  if (const MoveKernel kernel = device.inline_move(binding.type, binding.op))
    return std::make_shared<InlineExecutor>(plan, std::move(binding), kernel, device.profile());
  return bind_plan_to_device(plan, binding, device);
}

}  // namespace plait
