// HCCL saves a copy for memory that is registered. Plait's calls do so by themselves where it pays,
// so this only keeps the books.

#include "apps/hccl/communicators.hpp"

namespace plait::hccl {
namespace {

/// What an `HcclCommSymWindow` stands for.
struct Window {
  static constexpr const char* handle_name = "window";
  static constexpr std::uint8_t handle_mark = 0x3b;
};

constinit HandleTable<Window> windows;

void check_range(void* address, std::size_t bytes) {
  non_null(address, "address");
  require(bytes > 0, "the size is 0; give at least one byte");
}

void add_range(Ranges& ranges, void* address, std::size_t bytes, const char* state) {
  require(!ranges.overlaps(address, bytes), "some of the {} bytes at {} are already {}", bytes,
          address, state);
  ranges.add(address, bytes);
}

/// Returns its size.
std::size_t remove_range(Ranges& ranges, void* address, const char* state) {
  const std::size_t bytes = ranges.size_at(non_null(address, "address"));
  require(bytes != 0, "no memory that is {} starts at {}", state, address);
  ranges.remove(address, bytes);
  return bytes;
}

}  // namespace
}  // namespace plait::hccl

using namespace plait::hccl;

HcclResult HcclCommSetMemoryRange(HcclComm comm, void* address, size_t bytes, size_t /*alignment*/,
                                  uint64_t /*flags*/) {
  return as_hccl_call(__func__, [&] {
    check_range(address, bytes);
    add_range(communicators.get(comm)->set_memory, address, bytes, "set");
  });
}

HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void* address) {
  return as_hccl_call(__func__, [&] {
    const auto rank = communicators.get(comm);
    rank->active_memory.remove(address, remove_range(rank->set_memory, address, "set"));
  });
}

HcclResult HcclCommActivateCommMemory(HcclComm comm, void* address, size_t bytes, size_t /*offset*/,
                                      aclrtDrvMemHandle handle, uint64_t /*flags*/) {
  return as_hccl_call(__func__, [&] {
    check_range(address, bytes);
    non_null(handle, "handle");
    const auto rank = communicators.get(comm);
    require(rank->set_memory.holds(address, bytes),
            "the {} bytes at {} are not all from one HcclCommSetMemoryRange", bytes, address);
    add_range(rank->active_memory, address, bytes, "active");
  });
}

HcclResult HcclCommDeactivateCommMemory(HcclComm comm, void* address) {
  return as_hccl_call(
      __func__, [&] { remove_range(communicators.get(comm)->active_memory, address, "active"); });
}

HcclResult HcclCommSymWinRegister(HcclComm comm, void* address, uint64_t bytes,
                                  HcclCommSymWindow* window, uint32_t /*flag*/) {
  return as_hccl_call(__func__, [&] {
    *non_null(window, "window") = nullptr;
    check_range(address, bytes);
    communicators.get(comm);
    *window = windows.add(std::make_unique<Window>());
  });
}

HcclResult HcclCommSymWinDeregister(HcclCommSymWindow window) {
  return as_hccl_call(__func__, [&] { windows.remove(window); });
}
