#pragma once

// What all calls on a stream share: their two handles, and their arguments in Plait's terms.

#include <array>
#include <cstdint>

#include "apps/hccl/communicators.hpp"
#include "apps/hccl/memory.hpp"
#include "apps/hccl/profiler.hpp"
#include "apps/hccl/streams.hpp"

namespace plait::hccl {

/// Runs `call(rank, stream)`, which queues something and returns its event. No other thread uses
/// the stream or the communicator meanwhile, which is what Plait asks.
template <class Call>
HcclResult queue_call(const char* function, HcclComm comm, aclrtStream stream, const Call& call) {
  return as_hccl_call(function, [&] {
    const auto rank = communicators.get(comm);
    const auto queue = queue_of(stream);
    const auto submit = [&] { return call(*rank.object, queue->stream); };
    queue->last = profiler_starts.load(std::memory_order_relaxed) == 0
                      ? submit()
                      : profiled(function, *rank.object, queue->stream, submit);
  });
}

inline constexpr std::array own_types{DataType::int8,   DataType::int16, DataType::int32,
                                      DataType::fp16,   DataType::fp32,  DataType::int64,
                                      DataType::uint64, DataType::uint8, DataType::uint16,
                                      DataType::uint32, DataType::fp64,  DataType::bf16};

/// Of a type that is none of `own_types`. The 8-bit floats travel as bytes; all else is refused.
inline ForeignType foreign_type_of(unsigned type) {
  if (type == HCCL_DATA_TYPE_INT128)
    throw Refusal(HCCL_E_NOT_SUPPORT, "there are no 128-bit integers here; move them as bytes");
  require(type >= HCCL_DATA_TYPE_HIF8 && type <= HCCL_DATA_TYPE_FP8E8M0,
          "the data type is {}; give one of HcclDataType, such as HCCL_DATA_TYPE_FP32", type);
  static constexpr std::array names{"hifloat8", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"};
  return foreign_type(names[type - HCCL_DATA_TYPE_HIF8]);
}

inline Op op_of(const HcclReduceOp& op, const HcclDataType& type) {
  if (number_of(type) >= own_types.size() && foreign_type_of(number_of(type)) != ForeignType::none)
    throw Refusal(HCCL_E_NOT_SUPPORT, "8-bit floats can be moved, but not reduced");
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
  const bool is_own = number_of(type) < own_types.size();
  const DataType own = is_own ? own_types[number_of(type)] : DataType::uint8;
  // Plait refuses a count for which this would overflow.
  return {const_cast<void*>(data), count, own,
          is_own ? ForeignType::none : foreign_type_of(number_of(type)),
          device_of(data, count * size_of(own))};
}

}  // namespace plait::hccl
