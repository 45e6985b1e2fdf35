#include "components/dispatcher/executor.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "components/dispatcher/copy_choice.hpp"
#include "components/dispatcher/device_executor.hpp"
#include "components/dispatcher/plan_walk.hpp"
#include "components/dispatcher/shortcut.hpp"
#include "interfaces/collective/limits.hpp"

namespace plait {
namespace {

/// Moves on the calling thread. Incoming frames are read where they are, and results are written
/// straight into outgoing frames, so a step is one pass over its bytes.
class InlineExecutor final : public Executable {
 public:
  InlineExecutor(const Plan& plan, Binding binding, MoveKernel kernel, const DeviceProfile& profile)
      : walk_(plan, std::move(binding)), move_(kernel), profile_(profile) {}

  Progress start(const Call& call) override {
    if (!shortcut_ || !shortcut_->send(call)) return start_walk(call);
    if (shortcut_->finish(call, walk_)) return Progress::done;
    is_long_ = false;
    return step();
  }

  [[gnu::noinline]] Progress step() override {
    if (is_long_) return step_long_call();
    return walk_.advance([this](Step& step) { return run<false>(step); });
  }

  void request_wake(Obstacles& obstacles) override { walk_.request_wake(obstacles); }
  void cancel() noexcept override { walk_.close_links(); }
  [[nodiscard]] std::uint32_t paced_parts() const override { return walk_.parts(); }

 private:
  using Port = Program::Port;
  using Step = Program::Step;

  [[gnu::noinline]] Progress start_walk(const Call& call) {
    if (!has_sought_shortcut_ && walk_.has_links()) {
      shortcut_ = Shortcut::of(walk_, move_);
      has_sought_shortcut_ = true;
    }
    const std::size_t all_bytes = walk_.begin_call(call);
    pace_ = call.pace;
    is_long_ = pace_ != nullptr || walk_.longest_bytes() >= least_run_bytes;
    if (is_long_) begin_long_call(all_bytes);
    return step();
  }

  [[gnu::noinline]] void begin_long_call(std::size_t all_bytes) {
    const bool only_copies = !reduces(walk_.signature().collective());
    if (only_copies && walk_.has_links()) {
      for (const auto& [port, slice] : walk_.program().incoming_runs) {
        port->link->will_receive(walk_.signature().of_block(slice->block_count),
                                 {slice->at(0), slice->bytes});
      }
    }
    // A paced call's input is not all there, and its output is read at once.
    way_ = {};
    if (pace_ != nullptr) return;
    const std::size_t size_class = std::bit_width(walk_.longest_bytes() / least_run_bytes / 2);
    choice_ = &choices_[std::min(size_class, choices_.size() - 1)];
    if (!choice_->is_set()) *choice_ = CopyChoice(all_bytes, only_copies, profile_);
    begin_stretch();
  }

  void begin_stretch() {
    const std::size_t begin = stretch_begin_ = walk_.offset();
    stretch_end_ =
        begin + choice_->stretch_bytes(walk_.longest_bytes() - begin, walk_.segment_bytes());
    way_ = choice_->way();
    if (choice_->is_timing()) timer_.start(begin == 0 && walk_.program().receives);
    if (!way_.offers_runs || !walk_.has_links()) return;
    for (const auto& [port, slice] : walk_.program().outgoing_runs) {
      if (begin < slice->bytes)
        port->link->will_send({slice->at(begin), std::min(stretch_end_, slice->bytes) - begin});
    }
  }

  [[gnu::noinline]] Progress advance_long() {
    return walk_.advance([this](Step& step) { return run<true>(step); });
  }

  Progress step_paced_call() {
    pace_->is_held = walk_.reach() > pace_->input_bytes;
    if (pace_->is_held) {
      walk_.flush();
      return Progress::blocked;
    }
    const Progress progress = advance_long();
    pace_->output_bytes = progress == Progress::done ? Pace::all : walk_.offset();
    return progress;
  }

  [[gnu::noinline]] Progress step_long_call() {
    if (pace_ != nullptr) return step_paced_call();
    const bool is_timing = choice_->is_timing();
    if (is_timing) timer_.before_step();
    const Progress progress = advance_long();
    if (progress != Progress::done && walk_.offset() < stretch_end_) {
      if (is_timing) timer_.after_step(progress == Progress::blocked);
      return progress;
    }
    if (is_timing) {
      choice_->note_time(timer_.elapsed() / static_cast<float>(stretch_end_ - stretch_begin_));
    } else {
      choice_->note_stretch();
    }
    if (progress != Progress::done) begin_stretch();
    return progress;
  }

  template <bool IsLong>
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

    if (bytes != 0 && move.destination_count != 0) {
      if constexpr (IsLong) {
        move_long(step, move);
      } else {
        move_(move);
      }
    }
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

  void move_long(const Step& step, Move move) {
    move.streaming = way_.streams_output && step.may_stream;
    if (way_.streams_output && step.ahead != nullptr) {
      const std::size_t next = walk_.offset() + walk_.segment_bytes();
      if (next < step.ahead->bytes) move.ahead = step.ahead->at(next);
    }
    if (way_.prefetches_frames && step.sources.back().link != nullptr) {
      constexpr std::size_t distance = 1024;
      if (move.bytes > distance) move.ahead = move.sources[move.source_count - 1] + distance;
    }
    if (move.source_count > 1 || !way_.streams_frames) {
      move_(move);
      return;
    }
    // A move streams only to its first destination.
    move.destination_count = 1;
    for (const Port& port : step.destinations) {
      if (port.in_place) continue;
      if (port.link != nullptr) move.streaming = way_.streams_frames && port.link->has_notes();
      move_(move);
      ++move.destinations;
      move.streaming = false;
      move.ahead = nullptr;
    }
  }

  [[gnu::noinline]] static void round_results(Coder& rounder, const Move& move) {
    for (std::byte* result : std::span(move.destinations, move.destination_count))
      rounder.round({result, move.bytes});
  }

  PlanWalk walk_;
  MoveKernel move_;
  std::optional<Shortcut> shortcut_;
  bool has_sought_shortcut_ = false;
  bool is_long_ = false;

  // For long calls, which paced ones count as.
  DeviceProfile profile_;
  Pace* pace_ = nullptr;
  CopyWay way_;
  CopyChoice* choice_ = nullptr;
  std::size_t stretch_begin_ = 0;
  std::size_t stretch_end_ = 0;
  CopyTimer timer_;
  /// Each is for twice the size of the one before.
  std::array<CopyChoice, 16> choices_;
};

}  // namespace

std::shared_ptr<Executable> bind_plan(const Plan& plan, Binding binding, Device& device) {
  if (const MoveKernel kernel = device.inline_move(binding.type, binding.op))
    return std::make_shared<InlineExecutor>(plan, std::move(binding), kernel, device.profile());
  return bind_plan_to_device(plan, binding, device);
}

}  // namespace plait
