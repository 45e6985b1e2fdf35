// The kernel charges a page for each time that it is registered, so all reserves share their pages.

#include "platform/verbs/pinning_reserve.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <numeric>

#include "platform/os/memory.hpp"

namespace plait::verbs {
namespace {

struct Pinned {
  std::shared_ptr<const Adapter> adapter;
  std::shared_ptr<std::byte> pages;
  Owned<ibv_mr> region;
};

}  // namespace

std::vector<PinningReserve> reserve_pinning(const std::shared_ptr<const Adapter>& adapter,
                                            std::span<const std::size_t> sizes_bytes) {
  rlimit limit{};
  if (sizes_bytes.empty() || ::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
      limit.rlim_cur == RLIM_INFINITY) {
    return std::vector<PinningReserve>(sizes_bytes.size());
  }
  const std::string action = fmt::format(
      "pin {} KiB for its RDMA links", std::reduce(sizes_bytes.begin(), sizes_bytes.end()) / 1024);
  const std::shared_ptr<std::byte> pages = map_private(std::ranges::max(sizes_bytes));
  std::vector<PinningReserve> reserves;
  std::size_t pinned_bytes = 0;
  for (const std::size_t bytes : sizes_bytes) {
    reserves.push_back(std::make_shared<Pinned>(
        Pinned{adapter, pages, own(ibv_reg_mr(adapter->domain(), pages.get(), bytes, 0), action)}));
    pinned_bytes += bytes;
    // Only a process that is exempt gets this far.
    if (pinned_bytes > limit.rlim_cur) return std::vector<PinningReserve>(sizes_bytes.size());
  }
  return reserves;
}

}  // namespace plait::verbs
