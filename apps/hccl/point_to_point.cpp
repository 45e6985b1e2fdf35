// HCCL has no tags, so all messages have the same one and match in order.

#include "apps/hccl/queued_call.hpp"

using namespace plait;
using namespace plait::hccl;

namespace {

constexpr int tag = 0;

void add_to_batch(Rank& rank, const HcclSendRecvItem& item) {
  const unsigned direction = number_of(item.sendRecvType);
  require(direction <= HCCL_RECV, "the sendRecvType is {}; give HCCL_SEND or HCCL_RECV", direction);
  const Buffer buffer = buffer_of(item.buf, "buf", item.count, item.dataType);
  const int peer = member_of(rank, item.remoteRank, "remoteRank");
  if (direction == HCCL_SEND) {
    rank.sends.push_back({buffer, peer, tag});
  } else {
    rank.receives.push_back({buffer, peer, tag});
  }
}

}  // namespace

HcclResult HcclSend(const void* buffer, uint64_t count, HcclDataType type, uint32_t peer,
                    HcclComm comm, aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    return rank.group.send(buffer_of(buffer, "buffer", count, type), member_of(rank, peer, "peer"),
                           tag, on);
  });
}

HcclResult HcclRecv(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    return rank.group.receive(buffer_of(buffer, "buffer", count, type),
                              member_of(rank, peer, "peer"), tag, nullptr, on);
  });
}

HcclResult HcclBatchSendRecv(const HcclSendRecvItem* items, uint32_t count, HcclComm comm,
                             aclrtStream stream) {
  return queue_call(__func__, comm, stream, [&](Rank& rank, Stream& on) {
    if (count != 0) non_null(items, "items");
    rank.sends.clear();
    rank.receives.clear();
    for (std::uint32_t i = 0; i < count; ++i) {
      try {
        add_to_batch(rank, items[i]);
      } catch (const Refusal& refusal) {
        throw Refusal(refusal.code(), fmt::format("item {}: {}", i, refusal.what()));
      }
    }
    return rank.group.batch_send_receive(rank.sends, rank.receives, on);
  });
}
