// Copying and setting memory, which may be a device's.

#include <algorithm>
#include <cstring>
#include <vector>

#include "apps/hccl/memory.hpp"
#include "apps/hccl/streams.hpp"

namespace plait::hccl {
namespace {

/// A device's memory is set by copying the same piece of the host's again and again.
constexpr std::size_t most_pattern_bytes = std::size_t{4} << 20U;

Buffer bytes_at(const void* data, const char* name, std::size_t bytes) {
  return {const_cast<void*>(non_null(data, name)), bytes, DataType::uint8, ForeignType::none,
          device_of(data, bytes)};
}

void check_fit(std::size_t bytes, std::size_t destination_bytes) {
  require(bytes <= destination_bytes, "{} bytes do not fit into a destination of {}", bytes,
          destination_bytes);
}

void check_kind(const aclrtMemcpyKind& kind) {
  require(number_of(kind) <= ACL_MEMCPY_DEVICE_TO_DEVICE,
          "the kind is {}; give ACL_MEMCPY_HOST_TO_HOST, _HOST_TO_DEVICE, _DEVICE_TO_HOST or "
          "_DEVICE_TO_DEVICE",
          number_of(kind));
}

void check_apart(const Buffer& to, const Buffer& from) {
  const auto [low, high] = std::minmax(
      {reinterpret_cast<std::uintptr_t>(to.data), reinterpret_cast<std::uintptr_t>(from.data)});
  require(high - low >= to.count, "the source and the destination overlap");
}

}  // namespace
}  // namespace plait::hccl

using namespace plait;
using namespace plait::hccl;

aclError aclrtMemset(void* destination, size_t destination_bytes, int32_t value, size_t bytes) {
  return as_acl_call(__func__, [&] {
    check_fit(bytes, destination_bytes);
    if (bytes == 0) return;
    if (bytes_at(destination, "destination", bytes).device == DeviceId::cpu) {
      std::memset(destination, value, bytes);
      return;
    }
    const std::vector pattern(std::min(bytes, most_pattern_bytes),
                              static_cast<std::uint8_t>(value));
    for (std::size_t done = 0; done < bytes; done += pattern.size()) {
      const std::size_t piece = std::min(bytes - done, pattern.size());
      process_runtime()->copy(
          {pattern.data(), piece, DataType::uint8},
          bytes_at(static_cast<char*>(destination) + done, "destination", piece));
    }
  });
}

aclError aclrtMemcpy(void* destination, size_t destination_bytes, const void* source, size_t bytes,
                     aclrtMemcpyKind kind) {
  return as_acl_call(__func__, [&] {
    check_kind(kind);
    check_fit(bytes, destination_bytes);
    if (bytes == 0) return;
    const Buffer to = bytes_at(destination, "destination", bytes);
    const Buffer from = bytes_at(source, "source", bytes);
    if (to.device == DeviceId::cpu && from.device == DeviceId::cpu) {
      std::memmove(destination, source, bytes);
      return;
    }
    check_apart(to, from);
    process_runtime()->copy(from, to);
  });
}

aclError aclrtMemcpyAsync(void* destination, size_t destination_bytes, const void* source,
                          size_t bytes, aclrtMemcpyKind kind, aclrtStream stream) {
  return as_acl_call(__func__, [&] {
    check_kind(kind);
    check_fit(bytes, destination_bytes);
    const auto queue = queue_of(stream);
    if (bytes == 0) return;
    const Buffer to = bytes_at(destination, "destination", bytes);
    const Buffer from = bytes_at(source, "source", bytes);
    if (destination == source) return;
    check_apart(to, from);
    queue->last = queue->stream.copy(from, to);
  });
}
