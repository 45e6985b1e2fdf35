// The ways to make communicators.

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <limits>
#include <random>
#include <set>
#include <span>
#include <string_view>
#include <system_error>

#include "apps/hccl/communicators.hpp"
#include "apps/hccl/config.hpp"
#include "apps/hccl/devices.hpp"

namespace plait::hccl {
namespace {

/// A root info is this, the communicator's name, a space, a root token, and zeros.
constexpr std::string_view root_info_mark = "plait ";

/// The `id` with which a rank says that it joins no sub-communicator.
constexpr std::uint64_t no_sub_communicator = 0xffffffff;

/// HCCL's communicators have names that differ.
std::string random_name() { return fmt::format("world-{:08x}", std::random_device()()); }

int as_int(std::uint32_t number, const char* name) {
  require(number <= std::numeric_limits<int>::max(), "\"{}\" is {}, but no job is that large", name,
          number);
  return static_cast<int>(number);
}

HcclComm handle_for(const SharedRuntime& runtime, const CommunicatorOptions& options,
                    const std::function<Communicator()>& join) {
  return communicators.add(std::make_unique<Rank>(runtime, options.name, with_field_names(join)));
}

HcclComm join_by_root_info(std::uint32_t ranks, const HcclRootInfo& info, std::uint32_t rank,
                           const HcclCommConfig& config) {
  const std::string text(info.internal, std::ranges::find(info.internal, '\0'));
  const std::size_t name = root_info_mark.size();
  const std::size_t space = text.find(' ', name);
  require(text.starts_with(root_info_mark) && space != std::string::npos,
          "the root info is not from HcclGetRootInfo; copy all its bytes to every rank first");
  const CommunicatorOptions options = options_of(config, text.substr(name, space - name));
  const SharedRuntime runtime = process_runtime();
  return handle_for(runtime, options, [&] {
    return Communicator::from_token(*runtime, text.substr(space + 1), as_int(rank, "rank"),
                                    as_int(ranks, "ranks"), options);
  });
}

HcclComm join_by_table(const char* path, std::uint32_t rank, const HcclCommConfig& config) {
  if (::access(non_null(path, "table_path"), R_OK) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw Refusal(HCCL_E_OPEN_FILE_FAILURE,
                  fmt::format("cannot open the rank table \"{}\": {}", path, cause));
  }
  const CommunicatorOptions options = options_of(config, "world");
  const SharedRuntime runtime = process_runtime();
  return handle_for(runtime, options, [&] {
    return Communicator::from_rank_table(*runtime, path, as_int(rank, "rank"), options);
  });
}

HcclComm join_part(HcclComm whole, std::span<const std::uint32_t> rank_ids, std::uint64_t id,
                   std::uint32_t own_index, const HcclCommConfig& config) {
  auto parent = communicators.get(whole);
  require(own_index < rank_ids.size(), "own_index is {}, but there are {} rank_ids", own_index,
          rank_ids.size());
  require(rank_ids[own_index] == parent->id,
          "own_index is {}, but rank_ids[{}] is {} and this is rank {}", own_index, own_index,
          rank_ids[own_index], parent->id);
  std::vector<int> members;
  members.reserve(rank_ids.size());
  for (const std::uint32_t member : rank_ids) members.push_back(as_int(member, "rank_ids"));
  const CommunicatorOptions options =
      options_of(config, fmt::format("{}_sub_{}", parent->name, id));
  const SharedRuntime runtime = parent->runtime;
  const std::shared_ptr<Communicator> group = parent->shared_group;
  parent.lock.unlock();
  // The program's own messages have tag 0.
  const int tag = 1 + static_cast<int>(id % std::numeric_limits<int>::max());
  return handle_for(runtime, options, [&] { return group->subgroup(members, tag, options); });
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
std::vector<std::future<Communicator>> join_all(const Runtime& runtime, int size,
                                                const CommunicatorOptions& options) {
  const std::string token = runtime.create_root_token();
  std::vector<std::future<Communicator>> ranks;
  ranks.reserve(size);
  std::promise<void> all_exist;
  const std::shared_future<void> start = all_exist.get_future();
  for (int rank = 0; rank < size; ++rank) {
    ranks.push_back(std::async(std::launch::async, [=] {
      start.get();
      return Communicator::from_token(runtime, token, rank, size, options);
    }));
  }
  all_exist.set_value();
  return ranks;
}

HcclResult create(const char* function, HcclComm* comm, const std::function<HcclComm()>& join) {
  return as_hccl_call(function, [&] {
    *non_null(comm, "comm") = nullptr;
    *comm = join();
  });
}

}  // namespace
}  // namespace plait::hccl

using namespace plait::hccl;

HcclResult HcclGetRootInfo(HcclRootInfo* info) {
  return as_hccl_call(__func__, [&] {
    *non_null(info, "info") = {};
    const std::string token = process_runtime()->create_root_token(plait::Reach::network);
    fmt::format_to_n(info->internal, sizeof info->internal - 1, "{}{} {}", root_info_mark,
                     random_name(), token);
  });
}

HcclResult HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                HcclComm* comm) {
  return create(__func__, comm, [&] {
    return join_by_root_info(ranks, *non_null(info, "info"), rank, unset_config());
  });
}

HcclResult HcclCommInitRootInfoConfig(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm) {
  return create(__func__, comm, [&] {
    return join_by_root_info(ranks, *non_null(info, "info"), rank, *non_null(config, "config"));
  });
}

HcclResult HcclCommInitClusterInfo(const char* table_path, uint32_t rank, HcclComm* comm) {
  return create(__func__, comm, [&] { return join_by_table(table_path, rank, unset_config()); });
}

HcclResult HcclCommInitClusterInfoConfig(const char* table_path, uint32_t rank,
                                         const HcclCommConfig* config, HcclComm* comm) {
  return create(__func__, comm,
                [&] { return join_by_table(table_path, rank, *non_null(config, "config")); });
}

HcclResult HcclCreateSubCommConfig(const HcclComm* comm, uint32_t ranks, const uint32_t* rank_ids,
                                   uint64_t id, uint32_t own_index, const HcclCommConfig* config,
                                   HcclComm* sub) {
  return as_hccl_call(__func__, [&] {
    HcclComm whole = *non_null(comm, "comm");
    *non_null(sub, "sub") = nullptr;
    if (rank_ids == nullptr && id == no_sub_communicator) return;
    *sub = join_part(whole, {non_null(rank_ids, "rank_ids"), ranks}, id, own_index,
                     *non_null(config, "config"));
  });
}

HcclResult HcclCommInitAll(uint32_t ranks, const int32_t* devices, HcclComm* comms) {
  return as_hccl_call(__func__, [&] {
    const std::span handles(non_null(comms, "comms"), ranks);
    check_devices({non_null(devices, "devices"), ranks});
    std::ranges::fill(handles, nullptr);
    const SharedRuntime runtime = process_runtime();
    const plait::CommunicatorOptions options{.name = random_name()};
    auto joined = join_all(*runtime, as_int(ranks, "ranks"), options);
    try {
      for (std::uint32_t rank = 0; rank < ranks; ++rank)
        handles[rank] = handle_for(runtime, options, [&] { return joined[rank].get(); });
    } catch (...) {
      for (HcclComm& handle : handles) {
        if (handle != nullptr) communicators.remove(std::exchange(handle, nullptr));
      }
      throw;
    }
  });
}
