#include <fmt/format.h>

#include <algorithm>

#include "apps/library/access.hpp"
#include "apps/library/runtime_core.hpp"
#include "apps/library/stream_state.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "platform/devices/finish.hpp"

namespace plait {
namespace {

/// Checks the buffers, and makes a queue of the device that copies them.
std::unique_ptr<Queue> queue_for_copy(const Runtime& runtime, ConstBuffer from, Buffer to) {
  if (from.count != to.count || from.type != to.type || !is_valid(to.type)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("copy: the source has {} {}, but the destination {} {}", from.count,
                            name_of(from.type), to.count, name_of(to.type)));
  }
  if (to.count != 0 && (from.data == nullptr || to.data == nullptr))
    throw Error(ErrorKind::invalid_argument, "copy: a buffer is null, but has elements");
  runtime.check(from);
  runtime.check(to);
  auto queue =
      detail::Access::core(runtime)->devices()[device_for(from.device, to.device)].make_queue();
  queue->follow({});
  return queue;
}

/// Copies a piece in each step, so that it holds no thread for long.
class QueuedCopy final : public Work {
 public:
  QueuedCopy(std::unique_ptr<Queue> queue, ConstBuffer from, Buffer to)
      : queue_(std::move(queue)),
        from_(static_cast<const std::byte*>(from.data)),
        to_(static_cast<std::byte*>(to.data)),
        bytes_(bytes_of(to)) {}

  [[nodiscard]] std::string_view name() const override { return "copy"; }

  Progress step() override {
    if (copied_ != 0 && !queue_->poll(ticket_)) return Progress::blocked;
    const std::size_t piece = std::min(bytes_ - copied_, most_piece_bytes);
    if (piece == 0) return Progress::done;
    ticket_ = queue_->copy(to_ + copied_, from_ + copied_, piece);
    copied_ += piece;
    return copied_ == bytes_ && queue_->poll(ticket_) ? Progress::done : Progress::advanced;
  }

  TimePoint prepare_to_sleep(TimePoint /*now*/) override {
    queue_->request_wake(ticket_);
    return never;
  }

  void abandon(const Error& /*cause*/) noexcept override { bytes_ = copied_; }
  void finish(const SharedError& /*error*/) noexcept override { queue_.reset(); }

 private:
  static constexpr std::size_t most_piece_bytes = std::size_t{4} << 20U;

  std::unique_ptr<Queue> queue_;
  const std::byte* from_;
  std::byte* to_;
  std::size_t bytes_;
  std::size_t copied_ = 0;
  Ticket ticket_ = {};
};

}  // namespace

Buffer DeviceMemory::buffer(DataType type, std::size_t first,
                            std::optional<std::size_t> count) const {
  if (!is_valid(type)) throw Error(ErrorKind::invalid_argument, "there is no such type");
  const std::size_t all = size() / size_of(type);
  if (first > all || count.value_or(0) > all - first) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("{} elements from element {} do not fit into memory for {} {}",
                            count.value_or(0), first, all, name_of(type)));
  }
  return {static_cast<std::byte*>(data()) + (first * size_of(type)), count.value_or(all - first),
          type, ForeignType::none, device_};
}

std::vector<std::string> Runtime::devices() const {
  return detail::Access::core(*this)->devices().names();
}

DeviceMemory Runtime::allocate_on(std::string_view device, std::size_t bytes) const {
  Devices& devices = detail::Access::core(*this)->devices();
  DeviceMemory memory;
  memory.device_ = devices.id_of(device);
  memory.memory_ = devices[memory.device_].allocate(bytes);
  memory.bytes_ = bytes;
  return memory;
}

void Runtime::check(ConstBuffer buffer) const {
  detail::Access::core(*this)->devices()[buffer.device].check(buffer);
}

void Runtime::synchronize(CudaStream stream) const {
  detail::Access::core(*this)->devices()[DeviceId::cuda].synchronize(stream);
}

void Runtime::copy(ConstBuffer from, Buffer to) const {
  const auto queue = queue_for_copy(*this, from, to);
  finish(*queue, queue->copy(to.data, from.data, bytes_of(to)),
         detail::Access::core(*this)->threads());
}

Event Stream::copy(ConstBuffer from, Buffer to) {
  const detail::StreamState& state = detail::Access::state(*this);
  state.stream().check_usable();
  return detail::Access::event(state.stream().run(
      std::make_shared<QueuedCopy>(queue_for_copy(state.runtime(), from, to), from, to)));
}

}  // namespace plait
