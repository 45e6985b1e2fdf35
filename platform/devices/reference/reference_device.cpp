#include "platform/devices/reference/reference_device.hpp"

#include <algorithm>

#include "platform/devices/reference/reference_program.hpp"

namespace plait {

void ReferenceDevice::discard(void* data, std::size_t bytes) {
  const ReferenceMemory::Bytes found = memory_->resolve(data, bytes);
  if (found.written != nullptr) std::fill_n(found.written, bytes, 0);
}

std::shared_ptr<const KernelProgram> ReferenceDevice::compile(const ir::Kernel& kernel) {
  return std::make_shared<ReferenceProgram>(kernel);
}

std::shared_ptr<const void> ReferenceDevice::pack(
    std::shared_ptr<const ir::ConstantBytes> constant) {
  std::shared_ptr<void> place = allocate(constant->size());
  const ReferenceMemory::Bytes bytes = memory_->resolve(place.get(), constant->size());
  std::ranges::copy(*constant, bytes.data);
  bytes.mark_written();
  return place;
}

}  // namespace plait
