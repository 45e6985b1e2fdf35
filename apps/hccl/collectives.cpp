// HCCL gives the counts of blocks; Plait wants to know how long each buffer is.

#include <algorithm>
#include <type_traits>

#include "apps/hccl/queued_call.hpp"

namespace plait::hccl {
namespace {

static_assert(std::is_same_v<std::uint64_t, std::size_t>, "count arrays go to Plait as they are");

std::size_t add(std::size_t first, std::size_t second) {
  require(first + second >= first, "{} elements and {} more fit into no memory", first, second);
  return first + second;
}

/// Of a buffer with one block for each rank.
std::size_t whole_count(const Rank& rank, std::size_t block_count) {
  std::size_t count = 0;
  require(!__builtin_mul_overflow(block_count, rank.size, &count),
          "{} blocks of {} elements fit into no memory", rank.size, block_count);
  return count;
}

std::span<const std::size_t> array_of(const void* array, const char* name, std::size_t length) {
  return {static_cast<const std::size_t*>(non_null(array, name)), length};
}

Blocks send_blocks(const Rank& rank, const void* counts, const void* displs) {
  return {array_of(counts, "send_counts", rank.size), array_of(displs, "send_displs", rank.size)};
}

Blocks recv_blocks(const Rank& rank, const void* counts, const void* displs) {
  return {array_of(counts, "recv_counts", rank.size), array_of(displs, "recv_displs", rank.size)};
}

/// Where the last block ends.
std::size_t extent_of(const Blocks& blocks) {
  std::size_t extent = 0;
  for (std::size_t i = 0; i < blocks.counts.size(); ++i) {
    if (blocks.counts[i] != 0) extent = std::max(extent, add(blocks.offsets[i], blocks.counts[i]));
  }
  return extent;
}

}  // namespace
}  // namespace plait::hccl

using namespace plait;
using namespace plait::hccl;

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream,
                    [](Rank& rank, Stream& on) { return rank.group.barrier(on); });
}

HcclResult HcclBroadcast(void* buffer, uint64_t count, HcclDataType type, uint32_t root,
                         HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    return rank.group.broadcast(buffer_of(buffer, "buffer", count, type),
                                member_of(rank, root, "root"), on);
  });
}

HcclResult HcclAllReduce(const void* send, void* recv, uint64_t count, HcclDataType type,
                         HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    return rank.group.all_reduce(buffer_of(send, "send", count, type),
                                 buffer_of(recv, "recv", count, type), op_of(op, type), on);
  });
}

HcclResult HcclReduce(const void* send, void* recv, uint64_t count, HcclDataType type,
                      HcclReduceOp op, uint32_t root, HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    return rank.group.reduce(buffer_of(send, "send", count, type),
                             buffer_of(recv, "recv", rank.id == root ? count : 0, type),
                             op_of(op, type), member_of(rank, root, "root"), on);
  });
}

HcclResult HcclAllGather(const void* send, void* recv, uint64_t send_count, HcclDataType type,
                         HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    return rank.group.all_gather(buffer_of(send, "send", send_count, type),
                                 buffer_of(recv, "recv", whole_count(rank, send_count), type), on);
  });
}

HcclResult HcclAllGatherV(const void* send, uint64_t send_count, void* recv,
                          const void* recv_counts, const void* recv_displs, HcclDataType type,
                          HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    const Blocks to = recv_blocks(rank, recv_counts, recv_displs);
    return rank.group.all_gather_v(buffer_of(send, "send", send_count, type),
                                   buffer_of(recv, "recv", extent_of(to), type), to, on);
  });
}

HcclResult HcclReduceScatter(const void* send, void* recv, uint64_t recv_count, HcclDataType type,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    return rank.group.reduce_scatter(buffer_of(send, "send", whole_count(rank, recv_count), type),
                                     buffer_of(recv, "recv", recv_count, type), op_of(op, type),
                                     on);
  });
}

HcclResult HcclReduceScatterV(const void* send, const void* send_counts, const void* send_displs,
                              void* recv, uint64_t recv_count, HcclDataType type, HcclReduceOp op,
                              HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    const Blocks from = send_blocks(rank, send_counts, send_displs);
    return rank.group.reduce_scatter_v(buffer_of(send, "send", extent_of(from), type), from,
                                       buffer_of(recv, "recv", recv_count, type), op_of(op, type),
                                       on);
  });
}

HcclResult HcclScatter(const void* send, void* recv, uint64_t recv_count, HcclDataType type,
                       uint32_t root, HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    const std::size_t send_count = rank.id == root ? whole_count(rank, recv_count) : 0;
    return rank.group.scatter(buffer_of(send, "send", send_count, type),
                              buffer_of(recv, "recv", recv_count, type),
                              member_of(rank, root, "root"), on);
  });
}

HcclResult HcclAlltoAll(const void* send, uint64_t send_count, HcclDataType send_type,
                        const void* recv, uint64_t recv_count, HcclDataType recv_type,
                        HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    return rank.group.all_to_all(buffer_of(send, "send", whole_count(rank, send_count), send_type),
                                 buffer_of(recv, "recv", whole_count(rank, recv_count), recv_type),
                                 on);
  });
}

HcclResult HcclAlltoAllV(const void* send, const void* send_counts, const void* send_displs,
                         HcclDataType send_type, const void* recv, const void* recv_counts,
                         const void* recv_displs, HcclDataType recv_type, HcclComm comm,
                         aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    const Blocks from = send_blocks(rank, send_counts, send_displs);
    const Blocks to = recv_blocks(rank, recv_counts, recv_displs);
    return rank.group.all_to_all_v(buffer_of(send, "send", extent_of(from), send_type), from,
                                   buffer_of(recv, "recv", extent_of(to), recv_type), to, on);
  });
}

HcclResult HcclAlltoAllVC(const void* send, const void* count_matrix, HcclDataType send_type,
                          const void* recv, HcclDataType recv_type, HcclComm comm,
                          aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    const std::size_t size = rank.size;
    const std::span counts = array_of(count_matrix, "count_matrix", size * size);
    std::size_t send_count = 0;
    std::size_t recv_count = 0;
    for (std::size_t peer = 0; peer < size; ++peer) {
      send_count = add(send_count, counts[(rank.id * size) + peer]);
      recv_count = add(recv_count, counts[(peer * size) + rank.id]);
    }
    return rank.group.all_to_all_vc(buffer_of(send, "send", send_count, send_type),
                                    buffer_of(recv, "recv", recv_count, recv_type), counts, on);
  });
}
