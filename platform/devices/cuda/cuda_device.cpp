#include "platform/devices/cuda/cuda_device.hpp"

#include "interfaces/graph/require.hpp"
#include "platform/devices/cuda/card_sharing.hpp"
#include "platform/devices/cuda/cuda_program.hpp"
#include "platform/devices/cuda/cuda_queue.hpp"

namespace plait::cuda {

CudaDevice::CudaDevice(const DeviceProfile& host, Scheduler& scheduler)
    : host_(host), scheduler_(scheduler), sharing_(sharing_settings()) {
  driver();
}

Queues& CudaDevice::queues(std::optional<int> card) {
  if (is_awake_) return *queues_;
  const std::scoped_lock lock(mutex_);
  if (!queues_) {
    queues_ = std::make_shared<Queues>(
        std::make_shared<Workshop>(card.value_or(Card::current()), host_.cores), scheduler_);
  }
  is_awake_ = true;
  return *queues_;
}

const std::shared_ptr<Workshop>& CudaDevice::workshop(std::optional<int> card) {
  return queues(card).workshop;
}

void CudaDevice::check(ConstBuffer buffer) {
  if (buffer.count == 0) return;
  const std::optional<int> holder = Card::holder_of(buffer.data);
  if (!holder) {
    ir::refuse(fmt::format("the buffer at {} is marked as CUDA's, but lies in no card's memory",
                           buffer.data));
  }
  const int own = workshop(holder)->card->ordinal;
  ir::require(holder == own,
              "a buffer lies on the card {}, but this runtime uses the card {}; give each card a "
              "process or a runtime of its own",
              *holder, own);
}

void CudaDevice::synchronize(CudaStream stream) {
  Workshop& own = *workshop();
  Card::Scope(*own.card)->synchronize_stream(static_cast<StreamHandle>(stream.handle));
  own.faults.report(own.faults.detached());
}

void CudaDevice::prepare_moves(DataType type) { queues().moves.function_for(type); }

Mark CudaDevice::mark(CudaStream stream) { return queues().marks.mark(stream); }
bool CudaDevice::has_reached(Mark mark) { return mark == 0 || queues().marks.has_reached(mark); }
void CudaDevice::request_wake(Mark mark) { queues().marks.request_wake(mark); }

std::shared_ptr<void> CudaDevice::allocate(std::size_t bytes) {
  return workshop()->card->allocate(bytes);
}

std::shared_ptr<void> CudaDevice::allocate_pinned(std::size_t bytes) {
  return workshop()->card->allocate_pinned(bytes);
}

std::shared_ptr<void> CudaDevice::allocate_shared(std::size_t bytes, MemoryKey& key) {
  return cuda::allocate_shared(*workshop()->card, bytes, key);
}

std::shared_ptr<const void> CudaDevice::map_shared(const MemoryKey& key, std::size_t bytes) {
  return cuda::map_shared(*workshop()->card, key, bytes);
}

std::unique_ptr<Queue> CudaDevice::make_queue() { return queues().make_queue(); }

std::shared_ptr<const KernelProgram> CudaDevice::compile(const ir::Kernel& kernel) {
  return make_program(workshop(), kernel);
}

std::shared_ptr<const void> CudaDevice::pack(std::shared_ptr<const ir::ConstantBytes> constant) {
  Card& card = *workshop()->card;
  std::shared_ptr<void> memory = card.allocate(constant->size());
  if (constant->empty()) return memory;
  const auto stream = card.make_stream();
  const Card::Scope scope(card);
  scope->copy(address_of(memory.get()), address_of(constant->data()), constant->size(),
              stream.get());
  scope->synchronize_stream(stream.get());
  return memory;
}

}  // namespace plait::cuda
