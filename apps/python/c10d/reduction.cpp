#include "apps/python/c10d/reduction.hpp"

#include <ATen/ops/scalar_tensor.h>

#include "apps/python/c10d/no_autograd.hpp"

namespace plait::pytorch {
namespace {

using c10d::ReduceOp;

Op op_for(ReduceOp::RedOpType op, bool of_bools) {
  switch (op) {
    case ReduceOp::SUM:
      return of_bools ? Op::bit_or : Op::sum;
    case ReduceOp::PREMUL_SUM:
      return Op::sum;
    case ReduceOp::AVG:
      return Op::avg;
    case ReduceOp::PRODUCT:
      return Op::prod;
    case ReduceOp::MIN:
      return Op::min;
    case ReduceOp::MAX:
      return Op::max;
    case ReduceOp::BAND:
      return Op::bit_and;
    case ReduceOp::BOR:
      return Op::bit_or;
    case ReduceOp::BXOR:
      return Op::bit_xor;
    default:
      TORCH_CHECK(false, "Plait knows no reduction number ", static_cast<int>(op));
  }
}

}  // namespace

std::optional<DataType> type_for(at::ScalarType dtype) {
  switch (c10::toRealValueType(dtype)) {
    case at::kChar:
      return DataType::int8;
    case at::kShort:
      return DataType::int16;
    case at::kInt:
      return DataType::int32;
    case at::kLong:
      return DataType::int64;
    case at::kBool:
    case at::kByte:
      return DataType::uint8;
    case at::kUInt16:
      return DataType::uint16;
    case at::kUInt32:
      return DataType::uint32;
    case at::kUInt64:
      return DataType::uint64;
    case at::kHalf:
      return DataType::fp16;
    case at::kBFloat16:
      return DataType::bf16;
    case at::kFloat:
      return DataType::fp32;
    case at::kDouble:
      return DataType::fp64;
    default:
      return std::nullopt;
  }
}

Reduction::Reduction(const ReduceOp& wanted, at::ScalarType dtype)
    : op(op_for(wanted, dtype == at::kBool)), of_bools(dtype == at::kBool) {
  TORCH_CHECK(type_for(dtype), "Plait copies tensors of ", dtype, ", but does not reduce them");
  TORCH_CHECK(!c10::isComplexType(dtype) || op == Op::sum || op == Op::avg,
              "complex tensors take only SUM, AVG and PREMUL_SUM");
  TORCH_CHECK(dtype != at::kBool || op != Op::avg, "AVG does not take bool tensors");
  if (wanted.op_ != ReduceOp::PREMUL_SUM) return;
  TORCH_CHECK(!c10::isIntegralType(dtype, true), "PREMUL_SUM does not take tensors of ", dtype);
  const auto* given = dynamic_cast<c10d::NCCLPreMulSumSupplement*>(wanted.supplement_.get());
  TORCH_CHECK(given != nullptr, "PREMUL_SUM needs a factor");
  const NoAutograd guard;
  factor = given->tensor_factor.defined() ? given->tensor_factor.reshape({}).clone()
                                          : at::scalar_tensor(given->double_factor, at::kDouble);
}

void Reduction::prepare(const at::Tensor& input) const {
  const NoAutograd guard;
  if (factor.defined()) input.mul_(factor);
  if (of_bools) input.view(at::kByte).clamp_max_(1);
}

}  // namespace plait::pytorch
