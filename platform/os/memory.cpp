#include "platform/os/memory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "plait/error.hpp"
#include "platform/os/hardware.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

std::shared_ptr<std::byte> map(std::size_t bytes, int protection, int flags, int file) {
  void* address = ::mmap(nullptr, bytes, protection, flags, file, 0);
  if (address == MAP_FAILED) throw_system_error(fmt::format("map {} bytes", bytes));
  return {static_cast<std::byte*>(address), [bytes](std::byte* start) { ::munmap(start, bytes); }};
}

}  // namespace

std::size_t round_up_to_pages(std::size_t bytes) {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  return (bytes + page - 1) / page * page;
}

std::shared_ptr<std::byte> map_private(std::size_t bytes) {
  auto memory = map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  // Only a wish. Less, such as a communicator's scratch, is mostly left untouched.
  constexpr std::size_t huge_from_bytes = std::size_t{8} << 20U;
  if (bytes >= huge_from_bytes) ::madvise(memory.get(), bytes, MADV_HUGEPAGE);
  return memory;
}

std::shared_ptr<std::byte> map_sparse(std::size_t bytes) {
  return map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

std::shared_ptr<std::byte> reserve_addresses(std::size_t bytes) {
  return map(bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

Descriptor create_memory_file(const char* name, std::size_t bytes) {
  // Growing a file past this limit raises SIGXFSZ, which would kill the host.
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    throw_system_error(fmt::format("share {} bytes under `ulimit -f`", bytes), EFBIG);
  }
  Descriptor file(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw_system_error("create shared memory");
  }
  return file;
}

std::size_t size_of_memory_file(int file) {
  const int seals = ::fcntl(file, F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file, &status) != 0) {
    throw Error(ErrorKind::internal, "a peer sent a file that is not sealed shared memory");
  }
  return static_cast<std::size_t>(status.st_size);
}

void prefer_node_of(const std::vector<int>& cpus, std::byte* mapping, std::size_t bytes) {
  const std::vector<CpuPlace> places = cpu_places();
  const int node = common_part(cpus, places, &CpuPlace::numa_node);
  const auto is_elsewhere = [node](int other) { return other >= 0 && other != node; };
  if (node < 0 || std::ranges::none_of(places, is_elsewhere, &CpuPlace::numa_node)) return;
  int policy = MPOL_DEFAULT;
  if (::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0 ||
      policy != MPOL_DEFAULT)
    return;
  constexpr std::size_t word_bits = std::numeric_limits<unsigned long>::digits;
  std::vector<unsigned long> nodes((node / word_bits) + 1);
  nodes.back() = 1UL << (node % word_bits);
  // The kernel reads one bit fewer than it is told. When a preferred node is full, others serve.
  ::syscall(SYS_mbind, mapping, bytes, MPOL_PREFERRED, nodes.data(), (nodes.size() * word_bits) + 1,
            0U);
}

void take_pages(int file, std::size_t offset, std::size_t bytes) {
  while (::fallocate(file, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
                     static_cast<off_t>(bytes)) != 0) {
    if (errno == ENOSPC || errno == ENOMEM)
      throw_system_error(fmt::format("allocate {} bytes of shared memory", bytes));
    if (errno != EINTR) return;
  }
}

std::shared_ptr<std::byte> map_whole_file(int file, std::size_t bytes, Access access) {
  if (size_of_memory_file(file) != bytes)
    throw Error(ErrorKind::internal, "a peer offered shared memory of another shape");
  take_pages(file, 0, bytes);
  return map_file(file, bytes, access);
}

std::shared_ptr<std::byte> map_file(int file, std::size_t bytes, Access access) {
  auto memory = map(bytes, access == Access::write ? PROT_READ | PROT_WRITE : PROT_READ,
                    MAP_SHARED | MAP_NORESERVE, file);
  // A core dump would fill in every hole of the file.
  ::madvise(memory.get(), bytes, MADV_DONTDUMP);
  return memory;
}

}  // namespace plait
