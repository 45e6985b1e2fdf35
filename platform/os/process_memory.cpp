#include "platform/os/process_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <bit>

namespace plait {
namespace {

bool read_from(std::uint64_t process, std::uint64_t from, std::span<std::byte> to) {
  const iovec here{to.data(), to.size()};
  const iovec there{std::bit_cast<void*>(from), to.size()};
  return ::process_vm_readv(static_cast<pid_t>(process), &here, 1, &there, 1, 0) == std::ssize(to);
}

}  // namespace

ProcessMemory::Address ProcessMemory::address_with(const std::uint64_t& mark) {
  return {static_cast<std::uint64_t>(::getpid()), reinterpret_cast<std::uintptr_t>(&mark), mark};
}

bool ProcessMemory::read(std::uint64_t from, std::span<std::byte> to) {
  if (may_ask_ && !found_mark_) {
    std::uint64_t mark = 0;
    found_mark_ = read_from(address_.process, address_.mark_address,
                            std::as_writable_bytes(std::span(&mark, 1))) &&
                  mark == address_.mark;
  }
  return found_mark_ && read_from(address_.process, from, to);
}

}  // namespace plait
