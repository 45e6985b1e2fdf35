#include "platform/devices/reference/reference_memory.hpp"

#include <fmt/format.h>

#include <cstring>

#include "plait/error.hpp"
#include "platform/os/memory.hpp"

namespace plait {
namespace {

/// With a page that belongs to nothing, so that work which runs over the end meets no neighbour.
std::size_t addresses_for(std::size_t bytes) {
  return round_up_to_pages(bytes) + round_up_to_pages(1);
}

[[noreturn]] void refuse_allocation(std::size_t bytes, std::string_view cause) {
  throw Error(
      ErrorKind::system,
      fmt::format("cannot allocate {} bytes on the device \"reference\": {}", bytes, cause));
}

}  // namespace

std::optional<std::size_t> ReferenceMemory::Bytes::first_unwritten() const {
  const void* found = written != nullptr ? std::memchr(written, 0, size) : nullptr;
  if (found == nullptr) return std::nullopt;
  return static_cast<const std::uint8_t*>(found) - written;
}

void ReferenceMemory::Bytes::mark_written() const {
  if (written != nullptr) std::memset(written, 1, size);
}

ReferenceMemory::ReferenceMemory() : addresses_(reserve_addresses(capacity)) {}

std::shared_ptr<void> ReferenceMemory::allocate(std::size_t bytes) {
  if (bytes >= capacity) refuse_allocation(bytes, fmt::format("it has {} in all", capacity));
  Allocation allocation{bytes, nullptr};
  try {
    allocation.backing = map_private((2 * bytes) + 1);
  } catch (const Error& error) {
    refuse_allocation(bytes, error.what());
  }
  std::unique_lock lock(mutex_);
  std::optional<std::size_t> offset = find_gap(next_offset_, addresses_for(bytes));
  if (!offset) offset = find_gap(0, addresses_for(bytes));
  if (!offset) refuse_allocation(bytes, "too much of it is in use");
  allocations_.emplace(*offset, std::move(allocation));
  next_offset_ = *offset + addresses_for(bytes);
  lock.unlock();
  return {addresses_.get() + *offset,
          [self = shared_from_this(), at = *offset](void* /*address*/) { self->free(at); }};
}

std::optional<std::size_t> ReferenceMemory::find_gap(std::size_t from, std::size_t bytes) const {
  for (auto next = allocations_.lower_bound(from);
       next != allocations_.end() && next->first - from < bytes; ++next) {
    from = next->first + addresses_for(next->second.bytes);
  }
  return bytes <= capacity - from ? std::optional(from) : std::nullopt;
}

void ReferenceMemory::free(std::size_t offset) {
  const std::scoped_lock lock(mutex_);
  allocations_.erase(offset);
}

ReferenceMemory::Bytes ReferenceMemory::resolve(const void* address, std::size_t bytes) const {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) -
                             reinterpret_cast<std::uintptr_t>(addresses_.get());
  if (offset >= capacity || bytes == 0)
    return {.data = static_cast<std::byte*>(const_cast<void*>(address)), .size = bytes};

  const std::scoped_lock lock(mutex_);
  auto found = allocations_.upper_bound(offset);
  found = found == allocations_.begin() ? allocations_.end() : std::prev(found);
  if (found == allocations_.end() || offset - found->first >= addresses_for(found->second.bytes)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("on the device \"reference\", {} bytes at {} are used, but they have "
                            "been freed or were never allocated",
                            bytes, address));
  }
  const Allocation& allocation = found->second;
  const std::size_t start = offset - found->first;
  if (start > allocation.bytes || bytes > allocation.bytes - start) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("on the device \"reference\", {} bytes from byte {} are used, but "
                            "their allocation has only {}",
                            bytes, start, allocation.bytes));
  }
  std::byte* data = allocation.backing.get() + start;
  return {data, bytes, reinterpret_cast<std::uint8_t*>(data + allocation.bytes),
          allocation.backing};
}

}  // namespace plait
