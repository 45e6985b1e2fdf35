#include "platform/verbs/registered_memory.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include "platform/os/system_error.hpp"

namespace plait::verbs {

RegisteredMemory::RegisteredMemory(const Adapter& adapter, std::size_t bytes, Access adapter_access)
    : pages_(map_private(bytes)) {
  // Otherwise copy-on-write could give us new pages, while the adapter goes on using the old ones.
  if (::madvise(data(), bytes, MADV_DONTFORK) != 0) {
    throw_system_error("keep RDMA memory from forked children");
  }
  const unsigned flags =
      adapter_access == Access::write ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;
  const std::string action = fmt::format("pin {} bytes for RDMA", bytes);
  region_ = own(ibv_reg_mr(adapter.domain(), data(), bytes, flags), action);
}

}  // namespace plait::verbs
