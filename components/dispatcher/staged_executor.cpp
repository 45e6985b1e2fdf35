// The host runs the plan on copies in pinned memory, so the device only copies: in few large
// pieces, and with no kernel, for which a process would have to wait its turn on a shared card.
//
// Each slice has a *window* there, which holds a *chunk* of many segments. There are two sets of
// windows. While the host walks one chunk, the queue stores the last one and loads the next.

#include "components/dispatcher/staged_executor.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <utility>

#include "components/dispatcher/plan_walk.hpp"

namespace plait {
namespace {

class StagedExecutor final : public Executable {
 public:
  StagedExecutor(const Plan& plan, const Binding& binding)
      : move_(binding.host_move), queue_(*binding.moves->queue), walk_(plan, binding) {
    lay_out_windows(plan.in_place);
    const std::size_t round_bytes = 2 * std::max<std::size_t>(windows_, 1) * plan.segment_bytes;
    binding.moves->pin(round_bytes);
    pinned_ = binding.moves->pinned;
    most_chunk_bytes_ = binding.moves->pinned_bytes / round_bytes * plan.segment_bytes;
  }
  ~StagedExecutor() override { drain(); }

  Progress start(const Call& call) override {
    walk_.begin_call(call);
    for (Slice& slice : slices_) slice.home = slice.place->at(0);
    chunk_bytes_ = std::clamp<std::size_t>(walk_.longest_bytes(), 1, most_chunk_bytes_);
    chunks_ = std::max<std::size_t>((walk_.longest_bytes() + chunk_bytes_ - 1) / chunk_bytes_, 1);
    loaded_ = entered_ = walked_ = stored_ = 0;
    return step();
  }

  Progress step() override {
    if (latest_ != 0 && queue_.poll(latest_)) latest_ = 0;
    bool advanced = queue_copies();
    if (walked_ < chunks_ && (entered_ > walked_ || enter_chunk())) {
      const Progress progress = walk_.advance([this](const Step& step) { return run(step); });
      walked_ = progress == Progress::done ? chunks_ : walk_.offset() / chunk_bytes_;
      advanced = queue_copies() || progress != Progress::blocked || advanced;
    }
    if (stored_ == chunks_ && latest_ == 0) return Progress::done;
    return advanced ? Progress::advanced : Progress::blocked;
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

  struct Slice {
    Program::Place* place = nullptr;
    std::size_t window = 0;
    std::byte* home = nullptr;  // In the call's buffer.
  };
  /// The slices that are copied one way, and how far that is in this chunk.
  struct Copies {
    std::vector<const Slice*> slices;
    std::size_t queued = 0;
  };

  /// A window is loaded if the plan reads it before it writes it.
  void lay_out_windows(bool in_place) {
    enum Use : std::uint8_t { unused, read, written };
    using Memory = std::tuple<Operand::Kind, std::uint32_t, std::uint32_t>;
    const auto memory_of = [&](const Program::Place& place) {
      return Memory(in_place ? Operand::Kind::output : place.kind, place.block, place.part);
    };
    std::map<Memory, Use> uses;
    std::map<const Program::Place*, std::array<bool, 2>> is_copied;
    for (const Step& step : walk_.program().steps) {
      for (const Port& port : step.sources) {
        if (!is_slice(port) || uses[memory_of(*port.place)] != unused) continue;
        uses[memory_of(*port.place)] = read;
        is_copied[port.place][0] = true;
      }
      for (const Port& port : step.destinations) {
        if (!is_slice(port)) continue;
        uses[memory_of(*port.place)] = written;
        is_copied[port.place][1] = true;
      }
    }
    windows_ = uses.size();
    slices_.reserve(walk_.slices().size());
    for (Program::Place& place : walk_.slices()) {
      const auto use = uses.find(memory_of(place));
      if (use == uses.end()) continue;
      const Slice& slice = slices_.emplace_back(
          Slice{&place, static_cast<std::size_t>(std::distance(uses.begin(), use))});
      if (is_copied[&place][0]) loads_.slices.push_back(&slice);
      if (is_copied[&place][1]) stores_.slices.push_back(&slice);
    }
  }

  static bool is_slice(const Port& port) {
    return port.place != nullptr && port.place->kind != Operand::Kind::scratch;
  }

  [[nodiscard]] std::byte* window_of(const Slice& slice, std::size_t chunk) const {
    return static_cast<std::byte*>(pinned_.get()) +
           (((chunk % 2 * windows_) + slice.window) * chunk_bytes_);
  }

  bool queue_copies() {
    const Ticket before = latest_;
    const std::size_t chunks_before = loaded_ + stored_;
    while (stored_ < walked_ && queue_chunk(stores_, stored_)) ++stored_;
    while (loaded_ < std::min(stored_ + 2, chunks_) && queue_chunk(loads_, loaded_)) {
      // Asking now lets a queue tell this ticket from later ones.
      load_tickets_[loaded_++ % 2] = queue_.poll(latest_) ? 0 : latest_;
    }
    return latest_ != before || loaded_ + stored_ != chunks_before;
  }

  /// Slices that follow each other both at home and in their windows are one copy.
  bool queue_chunk(Copies& copies, std::size_t chunk) {
    const std::size_t offset = chunk * chunk_bytes_;
    while (copies.queued < copies.slices.size()) {
      if (!queue_.has_room()) return false;
      const Slice& first = *copies.slices[copies.queued];
      std::byte* const window = window_of(first, chunk);
      std::size_t bytes = 0;
      for (; copies.queued < copies.slices.size(); ++copies.queued) {
        const Slice& slice = *copies.slices[copies.queued];
        if (slice.home != first.home + bytes || window_of(slice, chunk) != window + bytes) break;
        bytes += std::min(slice.place->bytes - std::min(slice.place->bytes, offset), chunk_bytes_);
      }
      if (bytes == 0) continue;
      std::byte* const home = first.home + offset;
      latest_ =
          &copies == &loads_ ? queue_.copy(window, home, bytes) : queue_.copy(home, window, bytes);
    }
    copies.queued = 0;
    return true;
  }

  bool enter_chunk() {
    if (loaded_ == entered_ || !queue_.poll(load_tickets_[entered_ % 2])) return false;
    for (const Slice& slice : slices_) {
      slice.place->address =
          reinterpret_cast<std::uintptr_t>(window_of(slice, entered_)) - walk_.offset();
    }
    ++entered_;
    return true;
  }

  bool run(const Step& step) {
    Move move = walk_.move_of(step);
    const Signature signature = walk_.signature_of(step);
    if (!walk_.add_sources(step, signature, move)) return false;
    for (const Port& port : step.destinations) {
      const bool is_link = port.link != nullptr;
      std::byte* to = is_link ? port.link->reserve(move.bytes) : port.place->at(walk_.offset());
      if (is_link && to == nullptr) return false;
      walk_.add_destination(to, move);
    }
    if (move.bytes != 0) move_(move);
    if (Coder* rounder = walk_.rounder_of(step)) {
      for (std::byte* result : std::span(move.destinations, move.destination_count))
        rounder->round({result, move.bytes});
    }
    if (!walk_.release_sources(step)) return false;
    for (const Port& port : step.destinations) {
      if (port.link != nullptr) port.link->commit(signature, move.bytes);
    }
    return true;
  }

  /// With nothing under way, the queue may be another plan's by now.
  void drain() noexcept {
    if (std::exchange(latest_, 0) != 0) queue_.drain();
  }

  MoveKernel move_;
  Queue& queue_;
  PlanWalk walk_;
  std::shared_ptr<void> pinned_;
  std::vector<Slice> slices_;
  std::size_t windows_ = 0;
  std::size_t most_chunk_bytes_ = 0;
  Copies loads_;
  Copies stores_;

  // The call under way.
  std::size_t chunk_bytes_ = 0;
  std::size_t chunks_ = 0;
  // A chunk passes through these counts in turn. Its copies count once they are queued.
  std::size_t loaded_ = 0;
  std::size_t entered_ = 0;
  std::size_t walked_ = 0;
  std::size_t stored_ = 0;
  std::array<Ticket, 2> load_tickets_{};
  Ticket latest_ = 0;  // 0 once it is known to be done.
};

}  // namespace

std::shared_ptr<Executable> bind_plan_to_pinned_memory(const Plan& plan, const Binding& binding) {
  return std::make_shared<StagedExecutor>(plan, binding);
}

}  // namespace plait
