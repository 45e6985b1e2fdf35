#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "interfaces/host/descriptor.hpp"

namespace plait {

std::size_t round_up_to_pages(std::size_t bytes);

/// Zeroed pages of this process alone, which take up memory only once they are touched.
std::shared_ptr<std::byte> map_private(std::size_t bytes);

/// The same for a large range of which little may be used, and that is not counted as promised.
std::shared_ptr<std::byte> map_sparse(std::size_t bytes);

/// Addresses that nothing else will get, and that fault when they are touched.
std::shared_ptr<std::byte> reserve_addresses(std::size_t bytes);

/// A file in memory, with no name in any file system. It is sealed against shrinking, so whoever
/// maps it cannot be made to fault.
Descriptor create_memory_file(const char* name, std::size_t bytes);

/// The size of a file from `create_memory_file`. Throws for any other file.
std::size_t size_of_memory_file(int file);

enum class Access : bool { read, write };

/// The first `bytes` of a file, shared with all who map it.
std::shared_ptr<std::byte> map_file(int file, std::size_t bytes, Access access);

/// Asks that the pages which a mapped file takes from now on lie on the NUMA node of `cpus`,
/// whoever takes them. Only a wish: nothing happens if the CPUs span several nodes or the machine
/// has one, if the caller has a memory policy of its own, as from `numactl`, or if the system
/// refuses.
void prefer_node_of(const std::vector<int>& cpus, std::byte* mapping, std::size_t bytes);

/// Takes a file's pages now, so that a lack of them is an error, and not a signal at the first
/// touch. Where the system has no such service, as gVisor has not, this does nothing.
void take_pages(int file, std::size_t offset, std::size_t bytes);

/// The same as `map_file`, for a memory file of exactly that size, with its pages taken. Throws for
/// any other file.
std::shared_ptr<std::byte> map_whole_file(int file, std::size_t bytes, Access access);

template <class T>
std::shared_ptr<T> map_object(int file, Access access) {
  return std::reinterpret_pointer_cast<T>(map_whole_file(file, sizeof(T), access));
}

}  // namespace plait
