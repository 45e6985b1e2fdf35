// Small work that finds the queue idle runs at once, and touches nothing that other threads read.

#include "platform/devices/cpu/cpu_queue.hpp"

#include <cstring>
#include <thread>

#include "platform/devices/cpu/backlog.hpp"
#include "platform/devices/cpu/kernels/move.hpp"
#include "platform/devices/plain_move.hpp"

namespace plait {
namespace {

class CpuQueue final : public Queue {
 public:
  explicit CpuQueue(std::shared_ptr<CpuResources> resources)
      : resources_(std::move(resources)), backlog_(std::make_shared<Backlog>(resources_)) {}
  ~CpuQueue() override {
    end_all();
    resources_->scratch.trim();
  }

  void share(int threads, bool are_lent) override {
    seats_ = threads;
    backlog_->share(threads, are_lent);
  }
  bool help(int seat) override { return backlog_->run_a_piece(seat); }

  [[nodiscard]] bool tells_watchers() const override { return true; }
  bool has_room() override { return backlog_->latest() - backlog_->done() < Backlog::capacity; }

  Ticket launch(const KernelLaunch& launch) override {
    const auto& program = static_cast<const CpuProgram&>(*launch.program);
    const auto [points, work, scratch_bytes] = program.measure(launch.sizes, registers_);
    if (points == 0) return launch.after;
    make_room(scratch_bytes);
    Backlog::Work& next = backlog_->next_work();
    next.launch = launch;
    next.points = points;
    next.scratch = scratch_.data();
    next.scratch_per_seat = scratch_per_seat();
    next.points_per_piece =
        seats_ == 0 || program.is_ordered() ? points : points_per_piece(points, work);
    if (seats_ > 0 && (points > least_work / (work + 1) || !is_idle()))
      return backlog_->add(launch.after, ir::divide_up(points, next.points_per_piece));
    if (!backlog_->has_failed()) backlog_->run(next, 0, 0);
    return backlog_->latest();
  }

  Ticket move(DataType type, Op op, const Move& move) override {
    if (is_idle()) return at_once([&] { run_move(type, op, move); });
    return later([=, sources = std::vector(move.sources, move.sources + move.source_count),
                  destinations =
                      std::vector(move.destinations, move.destinations + move.destination_count)] {
      Move kept = move;
      kept.sources = sources.data();
      kept.destinations = destinations.data();
      run_move(type, op, kept);
    });
  }

  Ticket copy(void* to, const void* from, std::size_t bytes) override {
    Copy& copy = copies_[(backlog_->latest() + 1) % Backlog::capacity] = {to, from, bytes};
    const auto action = [&copy] {
      if (copy.bytes != 0) std::memmove(copy.to, copy.from, copy.bytes);
    };
    return is_idle() ? at_once(action) : later(action);
  }

  bool poll(Ticket ticket) override {
    // In this order, since work fails before it is done.
    const bool is_done = backlog_->done() >= ticket;
    if (!backlog_->has_failed()) return is_done;
    if (!is_idle()) return false;
    throw copy_of(*backlog_->take_fault());
  }

  void request_wake(Ticket ticket) override {
    backlog_->request_wake(backlog_->has_failed() ? backlog_->latest() : ticket);
  }

  void drain() noexcept override { end_all(); }

 private:
  /// In elements of vector work. A piece of less costs more to hand over than to run.
  static constexpr std::int64_t least_work = 16384;

  struct Copy {
    void* to = nullptr;
    const void* from = nullptr;
    std::size_t bytes = 0;
  };

  static void run_move(DataType type, Op op, const Move& move) {
    const MoveKernel kernel = move_kernel(type, op);
    kernel != nullptr ? kernel(move) : plain_move(type, op, move);
  }

  /// Where there is plenty, a piece is some times the least, so that claiming it costs next to
  /// nothing.
  [[nodiscard]] std::int64_t points_per_piece(std::int64_t points, std::int64_t work) const {
    constexpr std::int64_t pieces_per_seat = 16;
    const std::int64_t least = ir::divide_up(least_work, work + 1);
    const std::int64_t most = std::max(least, 4 * least_work / (work + 1));
    return std::max(std::clamp(ir::divide_up(points, pieces_per_seat * seats_), least, most),
                    ir::divide_up(points, Share::most_pieces * seats_));
  }

  [[nodiscard]] bool is_idle() const { return backlog_->done() == backlog_->latest(); }

  template <class Action>
  Ticket at_once(Action action) {
    if (!backlog_->has_failed()) action();
    return backlog_->skip_ticket();
  }

  Ticket later(std::function<void()> action) {
    Backlog::Work& next = backlog_->next_work();
    next.launch = {};
    next.action = std::move(action);
    return backlog_->add(backlog_->latest(), 1);
  }

  [[nodiscard]] std::size_t scratch_per_seat() const {
    return scratch_.bytes / std::max(seats_, 1) / 64 * 64;
  }

  void make_room(std::size_t bytes) {
    if (bytes <= scratch_per_seat()) return;
    if (!is_idle()) outgrown_.push_back(scratch_);
    scratch_ = {};
    scratch_ = resources_->scratch.take((bytes + 64) * std::max(seats_, 1));
  }

  void end_all() noexcept {
    if (!is_idle()) backlog_->fail(nullptr);
    while (!is_idle()) {
      if (!backlog_->run_a_piece(0)) std::this_thread::yield();
    }
    backlog_->take_fault();
    outgrown_.clear();
    resources_->scratch.give_back(scratch_);
  }

  std::shared_ptr<CpuResources> resources_;
  std::shared_ptr<Backlog> backlog_;
  int seats_ = 0;
  std::vector<std::int64_t> registers_;
  std::array<Copy, Backlog::capacity> copies_;
  MemoryPool::Block scratch_;
  /// Earlier launches may still work there.
  std::vector<MemoryPool::Block> outgrown_;
};

}  // namespace

std::unique_ptr<Queue> make_cpu_queue(std::shared_ptr<CpuResources> resources) {
  return std::make_unique<CpuQueue>(std::move(resources));
}

}  // namespace plait
