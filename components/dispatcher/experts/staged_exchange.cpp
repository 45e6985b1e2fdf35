// The host reads the choices and does the sums. So a device only copies: the inputs before the
// exchange, and the outputs after it.

#include <array>
#include <bit>
#include <utility>

#include "components/dispatcher/experts/exchange.hpp"
#include "interfaces/collective/expert_call.hpp"

namespace plait::experts {
namespace {

class StagedExchange final : public Executable {
 public:
  StagedExchange(std::shared_ptr<Executable> exchange, Device& device, Device& host)
      : exchange_(std::move(exchange)), device_(device), host_(host), queue_(device.make_queue()) {}

  Progress start(const Call& call) override {
    given_ = call.experts;
    staged_ = *given_;
    call_ = call;
    call_.experts = &staged_;
    phase_ = Phase::copying_in;
    copies_.clear();
    copies_out_.clear();
    stage_input(staged_.input, rooms_[0]);
    stage_input(staged_.routing.choices, rooms_[1]);
    stage_input(staged_.weights, rooms_[2]);
    stage_output(staged_.counts, rooms_[3]);
    if (staged_.collective == Collective::combine || staged_.clears_spare_rows) {
      stage_output(staged_.output, rooms_[4]);
    } else if (staged_.output.device != DeviceId::cpu) {
      staged_.allocate = [this](std::size_t rows) { return stage_rows(rows); };
    }
    return step();
  }

  Progress step() override {
    if (phase_ == Phase::exchanging) return after(exchange_->step());
    if (!device_.has_reached(call_.after)) return Progress::blocked;
    const Ticket before = latest_;
    if (!copy()) return latest_ == before ? Progress::blocked : Progress::advanced;
    if (phase_ == Phase::copying_out) return Progress::done;
    phase_ = Phase::exchanging;
    const Progress progress = after(exchange_->start(call_));
    return progress == Progress::blocked ? Progress::advanced : progress;
  }

  void request_wake(Obstacles& obstacles) override {
    if (phase_ == Phase::exchanging) return exchange_->request_wake(obstacles);
    device_.has_reached(call_.after) ? queue_->request_wake(latest_)
                                     : device_.request_wake(call_.after);
  }

  void cancel() noexcept override {
    queue_->drain();
    exchange_->cancel();
  }

 private:
  enum class Phase : std::uint8_t { copying_in, exchanging, copying_out };

  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  /// Memory of the host's, which only grows.
  struct Room {
    std::shared_ptr<void> memory;
    std::size_t bytes = 0;
  };

  void* reserve(Room& room, std::size_t bytes) {
    if (bytes <= room.bytes) return room.memory.get();
    room = {};
    const std::size_t rounded = std::bit_ceil(bytes);
    room.memory = device_.allocate_pinned(rounded);
    if (!room.memory) room.memory = host_.allocate(rounded);
    room.bytes = rounded;
    return room.memory.get();
  }

  void stage_input(ConstBuffer& buffer, Room& room) {
    if (buffer.device == DeviceId::cpu || buffer.count == 0) return;
    copies_.push_back({reserve(room, bytes_of(buffer)), buffer.data, bytes_of(buffer)});
    buffer.data = room.memory.get();
  }

  void stage_output(Buffer& buffer, Room& room) {
    if (buffer.device == DeviceId::cpu || buffer.count == 0) return;
    copies_out_.push_back({buffer.data, reserve(room, bytes_of(buffer)), bytes_of(buffer)});
    buffer.data = room.memory.get();
  }

  /// Only the rows that come.
  void* stage_rows(std::size_t rows) {
    Buffer output = given_->output;
    output.count = rows * given_->routing.width;
    if (given_->allocate) output.data = given_->allocate(rows);
    if (output.data != nullptr) stage_output(output, rooms_[4]);
    return output.data;
  }

  Progress after(Progress progress) {
    if (progress != Progress::done) return progress;
    if (staged_.refusal != nullptr && staged_.refusal->has_value()) return progress;
    phase_ = Phase::copying_out;
    copies_ = copies_out_;
    return copy() ? Progress::done : Progress::advanced;
  }

  /// Whether all copies are done.
  bool copy() {
    for (; !copies_.empty() && queue_->has_room(); copies_.pop_back())
      latest_ = queue_->copy(copies_.back().to, copies_.back().from, copies_.back().bytes);
    return queue_->poll(latest_) && copies_.empty();
  }

  std::shared_ptr<Executable> exchange_;
  Device& device_;
  Device& host_;
  std::array<Room, 5> rooms_;
  /// After the rooms, so that it drains before they go.
  std::unique_ptr<Queue> queue_;
  Ticket latest_ = 0;

  // The call under way.
  const ExpertCall* given_ = nullptr;
  ExpertCall staged_;
  Call call_;
  Phase phase_ = Phase::copying_in;
  /// Those that are yet to be queued.
  std::vector<Copy> copies_;
  std::vector<Copy> copies_out_;
};

}  // namespace

std::shared_ptr<Executable> stage_through_host(std::shared_ptr<Executable> exchange, Device& device,
                                               Device& host) {
  return std::make_shared<StagedExchange>(std::move(exchange), device, host);
}

}  // namespace plait::experts
