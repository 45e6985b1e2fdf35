// Reserved addresses are an inaccessible mapping, and physical memory is a `memfd` mapped over it.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <limits>
#include <system_error>

#include "apps/hccl/handle_table.hpp"
#include "apps/hccl/ranges.hpp"
#include "interfaces/host/descriptor.hpp"

namespace plait::hccl {
namespace {

/// What an `aclrtDrvMemHandle` stands for.
struct PhysicalMemory {
  static constexpr const char* handle_name = "handle";
  static constexpr std::uint8_t handle_mark = 0x3d;

  Descriptor file;
  std::size_t bytes = 0;
};

constinit HandleTable<PhysicalMemory> physical_memories;

struct AddressSpace {
  std::mutex mutex;
  Ranges reserved;
  Ranges mapped;
};

/// Never destroyed, since other threads may go on during `exit`.
AddressSpace& address_space() {
  static auto* const space = new AddressSpace;
  return *space;
}

std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }

std::size_t whole_pages(std::size_t bytes) {
  require(bytes > 0, "the size is 0; ask for at least one byte");
  if (bytes > std::numeric_limits<std::size_t>::max() / 4)
    throw Shortage(fmt::format("{} bytes fit into no memory", bytes));
  return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

[[noreturn]] void throw_errno(const char* action) {
  throw std::system_error(errno, std::generic_category(), fmt::format("cannot {}", action));
}

std::byte* map_nothing(void* where, std::size_t bytes, int flags) {
  void* const mapping =
      ::mmap(where, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
  if (mapping == MAP_FAILED) throw Shortage(fmt::format("there are no {} free addresses", bytes));
  return static_cast<std::byte*>(mapping);
}

void* reserve_at(void* hint, std::size_t bytes, std::size_t alignment) {
  require(reinterpret_cast<std::uintptr_t>(hint) % alignment == 0,
          "the hint {} is not a multiple of {}", hint, alignment);
  std::byte* const first = map_nothing(hint, bytes, 0);
  if (first == hint) return first;
  ::munmap(first, bytes);
  throw Shortage(fmt::format("the {} bytes at {} are not free", bytes, hint));
}

void* reserve_anywhere(std::size_t bytes, std::size_t alignment) {
  std::byte* const room = map_nothing(nullptr, bytes + alignment, 0);
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(room) % alignment;
  if (before != 0) ::munmap(room, before);
  ::munmap(room + before + bytes, alignment - before);
  return room + before;
}

}  // namespace
}  // namespace plait::hccl

using namespace plait::hccl;

aclError aclrtMemGetAllocationGranularity(const aclrtPhysicalMemProp* properties,
                                          aclrtMemGranularityOptions option, size_t* bytes) {
  return as_acl_call(__func__, [&] {
    non_null(properties, "properties");
    require(number_of(option) <= ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED,
            "the option is {}; give ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM or _RECOMMENDED",
            number_of(option));
    *non_null(bytes, "bytes") = page_bytes();
  });
}

aclError aclrtReserveMemAddress(void** address, size_t bytes, size_t alignment, void* hint,
                                uint64_t /*flags*/) {
  return as_acl_call(__func__, [&] {
    *non_null(address, "address") = nullptr;
    require(alignment == 0 || std::has_single_bit(alignment),
            "the alignment is {}; give 0 or a power of 2", alignment);
    const std::size_t size = whole_pages(bytes);
    const std::size_t step = std::max(alignment, page_bytes());
    const std::scoped_lock lock(address_space().mutex);
    *address = hint != nullptr ? reserve_at(hint, size, step) : reserve_anywhere(size, step);
    address_space().reserved.add(*address, size);
  });
}

aclError aclrtReleaseMemAddress(void* address) {
  return as_acl_call(__func__, [&] {
    AddressSpace& space = address_space();
    const std::scoped_lock lock(space.mutex);
    const std::size_t bytes = space.reserved.size_at(address);
    require(bytes != 0, "{} is not from aclrtReserveMemAddress, or has been released", address);
    if (::munmap(address, bytes) != 0) throw_errno("release the addresses");
    space.reserved.remove(address, bytes);
    space.mapped.remove(address, bytes);
  });
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t bytes,
                             const aclrtPhysicalMemProp* properties, uint64_t /*flags*/) {
  return as_acl_call(__func__, [&] {
    *non_null(handle, "handle") = nullptr;
    non_null(properties, "properties");
    auto memory = std::make_unique<PhysicalMemory>();
    memory->bytes = whole_pages(bytes);
    // A file takes its pages only when they are written, so nothing else would refuse this.
    if (memory->bytes / page_bytes() > static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)))
      throw Shortage(fmt::format("{} bytes are more than this host has", bytes));
    memory->file = plait::Descriptor(::memfd_create("plait-physical", MFD_CLOEXEC));
    if (!memory->file || ::ftruncate(memory->file.get(), static_cast<off_t>(memory->bytes)) != 0)
      throw_errno("make a file for the memory");
    *handle = physical_memories.add(std::move(memory));
  });
}

aclError aclrtFreePhysical(aclrtDrvMemHandle handle) {
  return as_acl_call(__func__, [&] { physical_memories.remove(handle); });
}

aclError aclrtMapMem(void* address, size_t bytes, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t /*flags*/) {
  return as_acl_call(__func__, [&] {
    const auto memory = physical_memories.get(handle);
    const std::size_t size = whole_pages(bytes);
    require((reinterpret_cast<std::uintptr_t>(address) | offset) % page_bytes() == 0,
            "the address {} and the offset {} must be multiples of {}", address, offset,
            page_bytes());
    require(offset <= memory->bytes && size <= memory->bytes - offset,
            "{} bytes from byte {} do not fit into physical memory of {}", bytes, offset,
            memory->bytes);
    AddressSpace& space = address_space();
    const std::scoped_lock lock(space.mutex);
    require(space.reserved.holds(address, size),
            "the {} bytes at {} are not all from one aclrtReserveMemAddress", bytes, address);
    require(!space.mapped.overlaps(address, size),
            "some of the {} bytes at {} are mapped; call aclrtUnmapMem first", bytes, address);
    if (::mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory->file.get(),
               static_cast<off_t>(offset)) == MAP_FAILED)
      throw_errno("map the memory");
    space.mapped.add(address, size);
  });
}

aclError aclrtUnmapMem(void* address) {
  return as_acl_call(__func__, [&] {
    AddressSpace& space = address_space();
    const std::scoped_lock lock(space.mutex);
    const std::size_t bytes = space.mapped.size_at(address);
    require(bytes != 0, "aclrtMapMem has mapped nothing at {}", address);
    map_nothing(address, bytes, MAP_FIXED);
    space.mapped.remove(address, bytes);
  });
}
