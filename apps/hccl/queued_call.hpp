#pragma once

// What all calls on a stream share: their two handles, and their arguments in Plait's terms.

#include <array>
#include <cstdint>

#include "apps/hccl/communicators.hpp"
#include "apps/hccl/memory.hpp"
#include "apps/hccl/streams.hpp"

namespace plait::hccl {

/// Runs `call(rank, stream)`, which queues something and returns its event. No other thread uses
/// the stream or the communicator meanwhile, which is what Plait asks.
template <class Call>
HcclResult queue_call(const char* function, HcclComm comm, aclrtStream stream, const Call& call) {
  return as_hccl_call(function, [&] {
    const auto rank = communicators.get(comm);
    const auto queue = streams.get(stream);
    queue->last = call(*rank.object, queue->stream);
  });
}

inline DataType type_of(const HcclDataType& type) {
  using enum DataType;
  static constexpr std::array types{int8,   int16, int32,  fp16,   fp32, int64,
                                    uint64, uint8, uint16, uint32, fp64, bf16};
  require(number_of(type) < types.size(),
          "the data type is {}; give one from HCCL_DATA_TYPE_INT8 (0) to _BFP16 (11)",
          number_of(type));
  return types[number_of(type)];
}

inline Op op_of(const HcclReduceOp& op) {
  static constexpr std::array ops{Op::sum, Op::prod, Op::max, Op::min};
  require(number_of(op) < ops.size(),
          "the operation is {}; give HCCL_REDUCE_SUM, _PROD, _MAX or _MIN", number_of(op));
  return ops[number_of(op)];
}

/// Checked here, since the largest number would turn into `any_rank`.
inline int member_of(const Rank& rank, std::uint32_t member, const char* role) {
  require(member < rank.size, "the {} is {}, but the ranks are 0 to {}", role, member,
          rank.size - 1);
  return static_cast<int>(member);
}

/// HCCL declares some outputs const, so this makes inputs and outputs alike.
inline Buffer buffer_of(const void* data, const char* name, std::uint64_t count,
                        const HcclDataType& type) {
  if (count != 0) non_null(data, name);
  const DataType own = type_of(type);
  // Plait refuses a count for which this would overflow.
  return {const_cast<void*>(data), count, own, ForeignType::none,
          device_of(data, count * size_of(own))};
}

}  // namespace plait::hccl
