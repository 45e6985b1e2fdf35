// A step is put on the queue once its frames are there and its links have room. The device reads
// the incoming frames where they are. When its ticket is done, those are released and the outgoing
// ones are sent. A step without a link need not be waited for, since the queue keeps the order.
// The frames of shared slots stay where they are, so the device writes those itself.

#include "components/dispatcher/queued_executor.hpp"

#include <algorithm>
#include <utility>

#include "components/dispatcher/plan_walk.hpp"

namespace plait {
namespace {

class QueuedExecutor final : public Executable {
 public:
  QueuedExecutor(const Plan& plan, const Binding& binding)
      : type_(binding.type),
        op_(binding.op),
        writes_frames_(binding.slots != nullptr),
        queue_(*binding.moves->queue),
        flights_(plan.tasks.size()),
        walk_(plan, binding) {
    for (std::size_t slot = 0; slot < MoveQueue::slots && !writes_frames_; ++slot)
      free_slots_.push_back(&binding.moves->staging[slot * plan.segment_bytes]);
  }
  ~QueuedExecutor() override { drain(); }

  Progress start(const Call& call) override {
    walk_.begin_call(call);
    return step();
  }

  Progress step() override {
    // This comes first, so that no step is left waiting for a ticket once the latest is forgotten.
    if (latest_ != 0 && queue_.poll(latest_)) latest_ = 0;
    const Ticket before = latest_;
    const Progress progress = walk_.advance([this](const Step& step) { return run(step); });
    if (progress == Progress::advanced || latest_ != before) return Progress::advanced;
    return latest_ == 0 ? progress : Progress::blocked;
  }

  void request_wake(Obstacles& obstacles) override {
    if (latest_ != 0) queue_.request_wake(latest_);
    walk_.request_wake(obstacles);
  }

  void cancel() noexcept override {
    drain();
    walk_.close_links();
  }

 private:
  using Port = Program::Port;
  using Step = Program::Step;

  /// A step that has begun in this round.
  struct Flight {
    bool has_begun = false;
    /// Its result is only in its slot so far, where the host must round it as a peer would see it.
    bool is_unrounded = false;
    Ticket ticket = 0;
    std::byte* slot = nullptr;
  };

  static bool has_link(std::span<const Port> ports) {
    return std::ranges::count(ports, nullptr, &Port::place) > 0;
  }

  bool run(const Step& step) {
    Flight& flight = flights_[&step - walk_.program().steps.data()];
    if (!flight.has_begun && !begin(step, flight)) return false;
    if (flight.is_unrounded && !round(step, flight)) return false;
    const bool is_awaited =
        flight.slot != nullptr || has_link(step.sources) || has_link(step.destinations);
    if (is_awaited && !(queue_.poll(flight.ticket) && end(step, flight))) return false;
    flight = {};
    return true;
  }

  bool begin(const Step& step, Flight& flight) {
    Move move = walk_.move_of(step);
    const bool rounds = walk_.rounder_of(step) != nullptr;
    const bool needs_slot = rounds || (has_link(step.destinations) && !writes_frames_);
    if (!walk_.add_sources(step, walk_.signature_of(step), move) || !links_have_room(step) ||
        (needs_slot && free_slots_.empty()) || !queue_.has_room())
      return false;
    flight = {.has_begun = true, .is_unrounded = rounds};
    if (!rounds) add_places(step, move);
    if (needs_slot) {
      flight.slot = free_slots_.back();
      free_slots_.pop_back();
      walk_.add_destination(flight.slot, move);
    }
    submit(move, flight);
    return true;
  }

  bool round(const Step& step, Flight& flight) {
    if (!queue_.poll(flight.ticket) || !queue_.has_room()) return false;
    Move move = walk_.move_of(step);
    walk_.rounder_of(step)->round({flight.slot, move.bytes});
    flight.is_unrounded = false;
    const std::byte* rounded = flight.slot;
    move.sources = &rounded;
    move.source_count = 1;
    add_places(step, move);
    submit(move, flight);
    return true;
  }

  bool end(const Step& step, const Flight& flight) {
    if (!links_have_room(step) || !walk_.release_sources(step)) return false;
    const std::size_t bytes = walk_.bytes_of(step);
    for (const Port& port : step.destinations) {
      if (port.link == nullptr) continue;
      if (!writes_frames_) std::copy_n(flight.slot, bytes, port.link->reserve(bytes));
      port.link->commit(walk_.signature_of(step), bytes);
    }
    if (flight.slot != nullptr) free_slots_.push_back(flight.slot);
    return true;
  }

  [[nodiscard]] bool links_have_room(const Step& step) const {
    return std::ranges::all_of(step.destinations, [&](const Port& port) {
      return port.link == nullptr || port.link->reserve(walk_.bytes_of(step)) != nullptr;
    });
  }

  void add_places(const Step& step, Move& move) {
    for (const Port& port : step.destinations) {
      if (port.link == nullptr) {
        walk_.add_destination(port.place->at(walk_.offset()), move);
      } else if (writes_frames_) {
        walk_.add_destination(port.link->reserve(move.bytes), move);
      }
    }
  }

  void submit(const Move& move, Flight& flight) {
    if (move.bytes != 0 && move.destination_count != 0)
      latest_ = flight.ticket = queue_.move(type_, op_, move);
  }

  /// With nothing under way, the queue may be another plan's by now.
  void drain() noexcept {
    if (std::exchange(latest_, 0) != 0) queue_.drain();
  }

  DataType type_;
  Op op_;
  bool writes_frames_;
  Queue& queue_;
  Ticket latest_ = 0;            // 0 once it is known to be done.
  std::vector<Flight> flights_;  // By step.
  std::vector<std::byte*> free_slots_;
  PlanWalk walk_;
};

}  // namespace

std::shared_ptr<Executable> bind_plan_to_queue(const Plan& plan, const Binding& binding) {
  return std::make_shared<QueuedExecutor>(plan, binding);
}

}  // namespace plait
