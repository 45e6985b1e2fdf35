/* HCCL's C API, on Plait.
 *
 * A call that takes a stream is queued on it and returns. Its buffers, which may be any memory,
 * must stay valid until the stream is synchronized; arrays of counts, displacements and items are
 * copied. Counts and displacements are in elements, and their arrays hold a uint64_t for each rank.
 * A buffer with no elements may be null. After a failure, aclGetRecentErrMsg has the message.
 *
 * Thread safety: any function, from any thread, at any time. Every rank must make a communicator's
 * collective calls in the same order. */

#ifndef PLAIT_HCCL_HCCL_H
#define PLAIT_HCCL_HCCL_H

/* NOLINTBEGIN(readability-identifier-naming): these are HCCL's names. */

#include "../acl/acl.h"
#include "hccl_types.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Opens a meeting point for one communicator, which other hosts can reach. This process must live
 * until the ranks have met. */
HcclResult HcclGetRootInfo(HcclRootInfo* info);
/* These two wait for all ranks. */
HcclResult HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                HcclComm* comm);
HcclResult HcclCommInitClusterInfo(const char* table_path, uint32_t rank, HcclComm* comm);
/* Makes all ranks in this process: comms[r] is rank r. The devices must differ. */
HcclResult HcclCommInitAll(uint32_t ranks, const int32_t* devices, HcclComm* comms);

/* Call this before you set any field. */
void HcclCommConfigInit(HcclCommConfig* config);
uint32_t HcclGetCommConfigCapability(void);
HcclResult HcclCommInitRootInfoConfig(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm);
HcclResult HcclCommInitClusterInfoConfig(const char* table_path, uint32_t rank,
                                         const HcclCommConfig* config, HcclComm* comm);
/* Makes a communicator whose rank r is rank rank_ids[r] of *comm, and waits for those ranks. The
 * others need not call it; if they do, with null for rank_ids and 0xFFFFFFFF for id, they get null.
 */
HcclResult HcclCreateSubCommConfig(const HcclComm* comm, uint32_t ranks, const uint32_t* rank_ids,
                                   uint64_t id, uint32_t own_index, const HcclCommConfig* config,
                                   HcclComm* sub);

/* Fails the calls that are still pending on it. */
HcclResult HcclCommDestroy(HcclComm comm);

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* ranks);
HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank);
/* `name` has room for COMM_NAME_MAX_LENGTH bytes. */
HcclResult HcclGetCommName(HcclComm comm, char* name);
/* What has ended the communicator, or HCCL_SUCCESS. It waits for no stream. */
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* error);
/* A constant text, for any number. */
const char* HcclGetErrorString(HcclResult code);

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream);
HcclResult HcclBroadcast(void* buffer, uint64_t count, HcclDataType type, uint32_t root,
                         HcclComm comm, aclrtStream stream);

/* In place: the same buffer. Only the root's `recv` is used by HcclReduce. */
HcclResult HcclAllReduce(const void* send, void* recv, uint64_t count, HcclDataType type,
                         HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclReduce(const void* send, void* recv, uint64_t count, HcclDataType type,
                      HcclReduceOp op, uint32_t root, HcclComm comm, aclrtStream stream);

/* In place: `send` is the rank's own block of `recv`. */
HcclResult HcclAllGather(const void* send, void* recv, uint64_t send_count, HcclDataType type,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclAllGatherV(const void* send, uint64_t send_count, void* recv,
                          const void* recv_counts, const void* recv_displs, HcclDataType type,
                          HcclComm comm, aclrtStream stream);

/* In place: `recv` is the rank's own block of `send`. Only the root's `send` is used by
 * HcclScatter. */
HcclResult HcclReduceScatter(const void* send, void* recv, uint64_t recv_count, HcclDataType type,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatterV(const void* send, const void* send_counts, const void* send_displs,
                              void* recv, uint64_t recv_count, HcclDataType type, HcclReduceOp op,
                              HcclComm comm, aclrtStream stream);
HcclResult HcclScatter(const void* send, void* recv, uint64_t recv_count, HcclDataType type,
                       uint32_t root, HcclComm comm, aclrtStream stream);

/* The two types must be the same. In place: the same buffer with the same blocks. `recv` is
 * written, and const only so that a program may pass either kind of pointer. */
HcclResult HcclAlltoAll(const void* send, uint64_t send_count, HcclDataType send_type,
                        const void* recv, uint64_t recv_count, HcclDataType recv_type,
                        HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAllV(const void* send, const void* send_counts, const void* send_displs,
                         HcclDataType send_type, const void* recv, const void* recv_counts,
                         const void* recv_displs, HcclDataType recv_type, HcclComm comm,
                         aclrtStream stream);
/* count_matrix[s * ranks + r] elements go from rank s to rank r. The blocks are packed. */
HcclResult HcclAlltoAllVC(const void* send, const void* count_matrix, HcclDataType send_type,
                          const void* recv, HcclDataType recv_type, HcclComm comm,
                          aclrtStream stream);

/* Messages between two ranks match in order. A large send holds up its stream until it is
 * received. */
HcclResult HcclSend(const void* buffer, uint64_t count, HcclDataType type, uint32_t peer,
                    HcclComm comm, aclrtStream stream);
HcclResult HcclRecv(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);
/* Runs all items at once, so that their order cannot deadlock. */
HcclResult HcclBatchSendRecv(const HcclSendRecvItem* items, uint32_t count, HcclComm comm,
                             aclrtStream stream);

/* Calls take any memory, so registering it changes nothing. These check their arguments, and that
 * each undoes what was done. They wait for no other rank. */
HcclResult HcclCommSetMemoryRange(HcclComm comm, void* address, size_t bytes, size_t alignment,
                                  uint64_t flags);
HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void* address);
HcclResult HcclCommActivateCommMemory(HcclComm comm, void* address, size_t bytes, size_t offset,
                                      aclrtDrvMemHandle handle, uint64_t flags);
HcclResult HcclCommDeactivateCommMemory(HcclComm comm, void* address);
HcclResult HcclCommSymWinRegister(HcclComm comm, void* address, uint64_t bytes,
                                  HcclCommSymWindow* window, uint32_t flag);
HcclResult HcclCommSymWinDeregister(HcclCommSymWindow window);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming) */

#endif
