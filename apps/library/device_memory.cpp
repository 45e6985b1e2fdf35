#include <fmt/format.h>

#include "apps/library/access.hpp"
#include "apps/library/runtime_core.hpp"
#include "interfaces/collective/vocabulary.hpp"
#include "platform/devices/finish.hpp"

namespace plait {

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
  RuntimeCore& core = *detail::Access::core(*this);
  if (from.count != to.count || from.type != to.type || !is_valid(to.type)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("copy: the source has {} {}, but the destination {} {}", from.count,
                            name_of(from.type), to.count, name_of(to.type)));
  }
  if (to.count != 0 && (from.data == nullptr || to.data == nullptr))
    throw Error(ErrorKind::invalid_argument, "copy: a buffer is null, but has elements");
  check(from);
  check(to);
  const auto queue = core.devices()[device_for(from.device, to.device)].make_queue();
  queue->follow({});
  finish(*queue, queue->copy(to.data, from.data, bytes_of(to)), core.threads());
}

}  // namespace plait
