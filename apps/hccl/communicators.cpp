// What a communicator can be asked besides calls, and its end.

#include "apps/hccl/communicators.hpp"

namespace plait::hccl {

constinit HandleTable<Rank> communicators;

namespace {

/// To its peers, a rank that exits with a live communicator has died, which would fail even the
/// calls in which it has done its part. This runs after the program's own static destructors.
[[gnu::destructor]] void leave_at_exit() { communicators.destroy_unlocked(); }

/// The call record says whether a group has failed. Only a call, which then has no effect, gives
/// the error with its kind.
void throw_if_failed(Communicator& group) {
  if (group.recent_calls_json().find(R"("error":null)") == std::string::npos)
    group.send({}, group.rank());
}

}  // namespace
}  // namespace plait::hccl

using namespace plait::hccl;

HcclResult HcclCommDestroy(HcclComm comm) {
  return as_hccl_call(__func__, [&] { communicators.remove(comm); });
}

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* ranks) {
  return as_hccl_call(__func__, [&] { *non_null(ranks, "ranks") = communicators.get(comm)->size; });
}

HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank) {
  return as_hccl_call(__func__, [&] { *non_null(rank, "rank") = communicators.get(comm)->id; });
}

HcclResult HcclGetCommName(HcclComm comm, char* name) {
  return as_hccl_call(__func__, [&] {
    non_null(name, "name");
    name[communicators.get(comm)->name.copy(name, COMM_NAME_MAX_LENGTH - 1)] = '\0';
  });
}

HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* error) {
  const char* function = __func__;
  return as_hccl_call(function, [&] {
    non_null(error, "error");
    const auto rank = communicators.get(comm);
    *error = as_hccl_call(function, [&] { throw_if_failed(rank->group); });
  });
}
