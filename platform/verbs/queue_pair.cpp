#include "platform/verbs/queue_pair.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "plait/error.hpp"
#include "platform/os/random.hpp"

namespace plait::verbs {
namespace {

/// A write this small is copied into its request, which saves the adapter a read of memory.
constexpr std::uint32_t wanted_inline_bytes = 128;
/// Numbers of queue pairs and of packets have 24 bits.
constexpr std::uint32_t number_limit = 1U << 24U;
/// A packet is sent again after 4.096 µs × 2^18, about a second, up to six times. Seven is the
/// most, but soft-RoCE takes that to mean without end.
constexpr std::uint8_t acknowledgement_timeout = 18;
constexpr std::uint8_t retries = 6;
/// A packet that finds no receive is sent again after 0.64 ms (code 12), without end (code 7).
constexpr std::uint8_t not_ready_delay = 12;
constexpr std::uint8_t not_ready_retries = 7;
constexpr std::size_t subnet_prefix_bytes = 8;
/// On Ethernet a service level is the priority in a VLAN tag, which has three bits.
constexpr std::uint8_t most_roce_service_level = 7;

std::string_view name_of(Fabric fabric) {
  if (fabric == Fabric::infiniband) return "InfiniBand";
  return fabric == Fabric::roce_v2 ? "RoCE v2" : "RoCE v1";
}

}  // namespace

QueuePair::QueuePair(const Adapter& adapter, const CompletionQueue& completions,
                     std::uint32_t depth)
    : adapter_(adapter), port_(adapter.port_attributes()) {
  auto wanted = zeroed<ibv_qp_init_attr>();
  wanted.send_cq = wanted.recv_cq = completions.get();
  wanted.cap = {.max_send_wr = depth,
                .max_recv_wr = depth,
                .max_send_sge = 1,
                .max_recv_sge = 1,
                .max_inline_data = wanted_inline_bytes};
  wanted.qp_type = IBV_QPT_RC;
  wanted.sq_sig_all = 1;
  pair_.reset(::ibv_create_qp(adapter.domain(), &wanted));
  if (!pair_) {
    // No verb tells how much inline data a device takes.
    wanted.cap.max_inline_data = 0;
    pair_ = own(::ibv_create_qp(adapter.domain(), &wanted), "create a queue pair");
  }
  inline_bytes_ = std::min(wanted.cap.max_inline_data, wanted_inline_bytes);

  auto initial = zeroed<ibv_qp_attr>();
  initial.qp_state = IBV_QPS_INIT;
  initial.port_num = adapter.address().port;
  initial.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  check(::ibv_modify_qp(pair_.get(), &initial,
                        IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "initialize a queue pair");

  // A random start keeps out late packets for an earlier pair of the same number.
  address_ = {.gid = adapter.address().gid,
              .number = pair_->qp_num,
              .first_packet = static_cast<std::uint32_t>(std::stoul(random_hex(3), nullptr, 16)),
              .lid = port_.lid,
              .mtu = static_cast<std::uint8_t>(port_.active_mtu),
              .fabric = adapter.address().fabric};
}

void QueuePair::connect(const QueuePairAddress& peer, QualityOfService quality) {
  if (peer.number >= number_limit || peer.first_packet >= number_limit || peer.mtu < IBV_MTU_256 ||
      peer.mtu > IBV_MTU_4096 || peer.fabric > Fabric::infiniband) {
    throw Error(ErrorKind::internal, "a peer offered an RDMA address that is not valid");
  }
  if (peer.fabric != address_.fabric) {
    throw Error(ErrorKind::mismatch,
                fmt::format("this end uses {} and the other {}; choose with PLAIT_IB_DEVICE and "
                            "PLAIT_IB_GID_INDEX",
                            name_of(address_.fabric), name_of(peer.fabric)));
  }
  if (address_.fabric != Fabric::infiniband && quality.service_level > most_roce_service_level) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the service level is {}, but RoCE has only 0 to {}; set PLAIT_RDMA_SL "
                            "or the option rdma_service_level to one of those",
                            quality.service_level, most_roce_service_level));
  }
  auto receiving = zeroed<ibv_qp_attr>();
  receiving.qp_state = IBV_QPS_RTR;
  receiving.ah_attr = path_to(peer, quality);
  receiving.path_mtu = static_cast<ibv_mtu>(std::min(address_.mtu, peer.mtu));
  receiving.dest_qp_num = peer.number;
  receiving.rq_psn = peer.first_packet;
  receiving.max_dest_rd_atomic = 1;
  receiving.min_rnr_timer = not_ready_delay;
  const PortAddress& own = adapter_.address();
  check(::ibv_modify_qp(pair_.get(), &receiving,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
        fmt::format("find an RDMA route to it from {}, port {}, GID {}", own.device, own.port,
                    own.gid_index));

  auto sending = zeroed<ibv_qp_attr>();
  sending.qp_state = IBV_QPS_RTS;
  sending.sq_psn = address_.first_packet;
  sending.max_rd_atomic = 1;
  sending.retry_cnt = retries;
  sending.rnr_retry = not_ready_retries;
  sending.timeout = acknowledgement_timeout;
  check(::ibv_modify_qp(pair_.get(), &sending,
                        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT),
        "make a queue pair ready to send");
}

ibv_ah_attr QueuePair::path_to(const QueuePairAddress& peer, QualityOfService quality) const {
  ibv_ah_attr path{};
  path.dlid = peer.lid;
  path.sl = quality.service_level;
  path.port_num = adapter_.address().port;
  // Only the global header has a traffic class. InfiniBand needs none within a subnet.
  if (address_.fabric != Fabric::infiniband || (port_.flags & IBV_QPF_GRH_REQUIRED) != 0 ||
      quality.traffic_class != 0 ||
      !std::equal(peer.gid.begin(), peer.gid.begin() + subnet_prefix_bytes, address_.gid.begin())) {
    path.is_global = 1;
    std::ranges::copy(peer.gid, path.grh.dgid.raw);
    path.grh.sgid_index = adapter_.address().gid_index;
    path.grh.hop_limit = 255;
    path.grh.traffic_class = quality.traffic_class;
  }
  return path;
}

void QueuePair::post_receive(std::uint64_t id) {
  ibv_recv_wr request{};
  request.wr_id = id;
  ibv_recv_wr* refused = nullptr;
  check(::ibv_post_recv(pair_.get(), &request, &refused), "post an RDMA receive");
}

void QueuePair::post(const Write& write) {
  ibv_sge piece{.addr = reinterpret_cast<std::uintptr_t>(write.source.data()),
                .length = static_cast<std::uint32_t>(write.source.size()),
                .lkey = write.local_key};
  ibv_send_wr request{};
  request.wr_id = write.id;
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  // To some adapters a piece of length 0 means 2 GiB.
  if (piece.length != 0) {
    request.sg_list = &piece;
    request.num_sge = 1;
    if (piece.length <= inline_bytes_) request.send_flags |= IBV_SEND_INLINE;
  }
  if (write.solicited) request.send_flags |= IBV_SEND_SOLICITED;
  request.imm_data = htonl(write.immediate);
  request.wr.rdma.remote_addr = write.remote_address;
  request.wr.rdma.rkey = write.remote_key;
  ibv_send_wr* refused = nullptr;
  check(::ibv_post_send(pair_.get(), &request, &refused), "post an RDMA write");
}

bool means_peer_is_gone(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
    // A dying process may lose its memory before its queue pair.
    case IBV_WC_REM_ACCESS_ERR:
    case IBV_WC_REM_OP_ERR:
    case IBV_WC_REM_ABORT_ERR:
    // What follows any failure. A fault of our own has a completion of its own.
    case IBV_WC_WR_FLUSH_ERR:
      return true;
    default:
      return false;
  }
}

}  // namespace plait::verbs
