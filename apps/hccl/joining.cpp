// The three ways to make communicators.

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <limits>
#include <set>
#include <span>
#include <string_view>
#include <system_error>

#include "apps/hccl/communicators.hpp"
#include "apps/hccl/devices.hpp"

namespace plait::hccl {
namespace {

/// A root info is this, a root token, and zeros.
constexpr std::string_view root_info_mark = "plait ";

std::string token_in(const HcclRootInfo& info) {
  const std::string_view text(info.internal, std::ranges::find(info.internal, '\0'));
  require(text.starts_with(root_info_mark),
          "the root info is not from HcclGetRootInfo; copy all its bytes to every rank first");
  return std::string(text.substr(root_info_mark.size()));
}

int as_int(std::uint32_t number, const char* name) {
  require(number <= std::numeric_limits<int>::max(), "\"{}\" is {}, but no job is that large", name,
          number);
  return static_cast<int>(number);
}

HcclComm handle_for(const SharedRuntime& runtime, Communicator group) {
  return communicators.add(std::make_unique<Rank>(runtime, std::move(group)));
}

void check_devices(std::span<const std::int32_t> devices) {
  require(!devices.empty(), "there are no devices; give at least one");
  std::set<std::int32_t> seen;
  for (const std::int32_t device : devices) {
    check_device(device);
    require(seen.insert(device).second, "device {} is given twice; each rank needs its own",
            device);
  }
}

/// Joining waits for all ranks, so each joins on a thread. None begins until all threads exist: if
/// one cannot be started, the broken promise sends the others home.
std::vector<std::future<Communicator>> join_all(const Runtime& runtime, int size) {
  const std::string token = runtime.create_root_token();
  std::vector<std::future<Communicator>> ranks;
  ranks.reserve(size);
  std::promise<void> all_exist;
  const std::shared_future<void> start = all_exist.get_future();
  for (int rank = 0; rank < size; ++rank) {
    ranks.push_back(std::async(std::launch::async, [=] {
      start.get();
      return Communicator::from_token(runtime, token, rank, size);
    }));
  }
  all_exist.set_value();
  return ranks;
}

}  // namespace
}  // namespace plait::hccl

using namespace plait::hccl;
using plait::Communicator;

HcclResult HcclGetRootInfo(HcclRootInfo* info) {
  return as_hccl_call(__func__, [&] {
    *non_null(info, "info") = {};
    const std::string token = process_runtime()->create_root_token(plait::Reach::network);
    fmt::format_to_n(info->internal, sizeof info->internal - 1, "{}{}", root_info_mark, token);
  });
}

HcclResult HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                HcclComm* comm) {
  return as_hccl_call(__func__, [&] {
    *non_null(comm, "comm") = nullptr;
    const std::string token = token_in(*non_null(info, "info"));
    const SharedRuntime runtime = process_runtime();
    *comm = handle_for(runtime, Communicator::from_token(*runtime, token, as_int(rank, "rank"),
                                                         as_int(ranks, "ranks")));
  });
}

HcclResult HcclCommInitClusterInfo(const char* table_path, uint32_t rank, HcclComm* comm) {
  return as_hccl_call(__func__, [&] {
    *non_null(comm, "comm") = nullptr;
    if (::access(non_null(table_path, "table_path"), R_OK) != 0) {
      const std::string cause = std::generic_category().message(errno);
      throw Refusal(HCCL_E_OPEN_FILE_FAILURE,
                    fmt::format("cannot open the rank table \"{}\": {}", table_path, cause));
    }
    const SharedRuntime runtime = process_runtime();
    *comm = handle_for(runtime,
                       Communicator::from_rank_table(*runtime, table_path, as_int(rank, "rank")));
  });
}

HcclResult HcclCommInitAll(uint32_t ranks, const int32_t* devices, HcclComm* comms) {
  return as_hccl_call(__func__, [&] {
    const std::span handles(non_null(comms, "comms"), ranks);
    check_devices({non_null(devices, "devices"), ranks});
    std::ranges::fill(handles, nullptr);
    const SharedRuntime runtime = process_runtime();
    auto joined = join_all(*runtime, as_int(ranks, "ranks"));
    try {
      for (std::uint32_t rank = 0; rank < ranks; ++rank)
        handles[rank] = handle_for(runtime, joined[rank].get());
    } catch (...) {
      for (HcclComm& handle : handles) {
        if (handle != nullptr) communicators.remove(std::exchange(handle, nullptr));
      }
      throw;
    }
  });
}
