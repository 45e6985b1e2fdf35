#include "apps/python/c10d/staging.hpp"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace plait::pytorch {
namespace {

using c10d::ReduceOp;

/// Copies are no part of the user's graph, and may write to leaves and inference tensors.
using NoAutograd = at::AutoDispatchBelowADInplaceOrView;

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

void check_usable(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_cpu(), "Plait takes CPU tensors, but this one is on ", tensor.device());
  TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested(),
              "Plait takes dense tensors, and sparse COO ones in all_reduce, but this one is ",
              tensor.is_nested() ? "nested" : c10::str(tensor.layout()));
}

bool is_flat(const at::Tensor& tensor) {
  check_usable(tensor);
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

at::Tensor flat_like(const at::Tensor& tensor) {
  const NoAutograd guard;
  return at::empty(tensor.sizes(), tensor.scalar_type());
}

void copy_into(const at::Tensor& to, const at::Tensor& from, const at::Tensor& factor = {}) {
  const NoAutograd guard;
  if (is_flat(to) && is_flat(from)) {
    if (to.nbytes() != 0) std::memcpy(to.data_ptr(), from.const_data_ptr(), to.nbytes());
  } else {
    to.copy_(from);
  }
  if (factor.defined()) to.mul_(factor);
}

/// Room for all of them, and the part of it that is shaped like each.
std::pair<at::Tensor, Staging::Tensors> make_room(const Staging::Tensors& tensors) {
  const NoAutograd guard;
  const at::ScalarType dtype = tensors.at(0).scalar_type();
  std::int64_t count = 0;
  for (const at::Tensor& tensor : tensors) {
    check_usable(tensor);
    TORCH_CHECK(tensor.scalar_type() == dtype,
                "the tensors of a list must have one dtype, but one is ", dtype, " and another ",
                tensor.scalar_type());
    count += tensor.numel();
  }
  std::pair room{at::empty({count}, dtype), Staging::Tensors()};
  count = 0;
  for (const at::Tensor& tensor : tensors) {
    room.second.push_back(room.first.narrow(0, count, tensor.numel()).view(tensor.sizes()));
    count += tensor.numel();
  }
  return room;
}

}  // namespace

Reduction::Reduction(const ReduceOp& wanted, at::ScalarType dtype)
    : op(op_for(wanted, dtype == at::kBool)) {
  TORCH_CHECK(type_for(dtype), "Plait copies tensors of ", dtype, ", but does not reduce them");
  TORCH_CHECK(!c10::isComplexType(dtype) || op == Op::sum || op == Op::avg,
              "complex tensors take only SUM, AVG and PREMUL_SUM");
  TORCH_CHECK(dtype != at::kBool || op != Op::avg, "AVG does not take bool tensors");
  if (wanted.op_ != ReduceOp::PREMUL_SUM) return;
  TORCH_CHECK(!c10::isIntegralType(dtype, true), "PREMUL_SUM does not take tensors of ", dtype);
  const auto* given = dynamic_cast<c10d::NCCLPreMulSumSupplement*>(wanted.supplement_.get());
  TORCH_CHECK(given != nullptr, "PREMUL_SUM needs a factor");
  const NoAutograd guard;
  factor = given->tensor_factor.defined() ? given->tensor_factor.reshape({})
                                          : at::scalar_tensor(given->double_factor, at::kDouble);
}

Buffer elements_of(const at::Tensor& tensor) {
  const DataType type = type_for(tensor.scalar_type()).value_or(DataType::uint8);
  return {tensor.data_ptr(), tensor.nbytes() / size_of(type), type};
}

std::vector<std::size_t> counts_of(const Staging::Tensors& tensors) {
  std::vector<std::size_t> counts;
  counts.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    check_usable(tensor);
    counts.push_back(elements_of(tensor).count);
  }
  return counts;
}

Buffer Staging::keep(const at::Tensor& flat) {
  kept_.push_back(flat.storage());
  return elements_of(flat);
}

ConstBuffer Staging::read(const at::Tensor& tensor, const at::Tensor& factor) {
  if (is_flat(tensor) && !factor.defined()) return keep(tensor);
  const at::Tensor flat = flat_like(tensor);
  copy_into(flat, tensor, factor);
  return keep(flat);
}

Buffer Staging::write(const at::Tensor& tensor) {
  if (is_flat(tensor)) return keep(tensor);
  return keep(copies_.emplace_back(tensor, flat_like(tensor)).second);
}

Buffer Staging::update_through_copy(const at::Tensor& tensor, const at::Tensor& factor) {
  const at::Tensor flat = copies_.emplace_back(tensor, flat_like(tensor)).second;
  copy_into(flat, tensor, factor);
  return keep(flat);
}

Buffer Staging::update(const at::Tensor& tensor, const at::Tensor& factor) {
  if (!is_flat(tensor)) return update_through_copy(tensor, factor);
  if (factor.defined()) {
    const NoAutograd guard;
    tensor.mul_(factor);
  }
  return keep(tensor);
}

std::vector<Buffer> Staging::update_each(const Tensors& tensors, const at::Tensor& factor) {
  const auto start_of = [&](std::size_t i) {
    return reinterpret_cast<std::uintptr_t>(tensors[i].const_data_ptr());
  };
  std::vector<Buffer> buffers(tensors.size());
  std::vector<std::size_t> flat;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (is_flat(tensors[i])) {
      flat.push_back(i);
    } else {
      buffers[i] = update_through_copy(tensors[i], factor);
    }
  }
  std::ranges::sort(flat, {}, start_of);
  std::vector<std::size_t> apart;
  for (const std::size_t i : flat) {
    if (apart.empty() || start_of(i) >= start_of(apart.back()) + tensors[apart.back()].nbytes()) {
      apart.push_back(i);
    } else {
      buffers[i] = update_through_copy(tensors[i], factor);
    }
  }
  for (const std::size_t i : apart) buffers[i] = update(tensors[i], factor);
  return buffers;
}

ConstBuffer Staging::read_all(const Tensors& tensors, const at::Tensor& factor) {
  const auto [whole, parts] = make_room(tensors);
  for (std::size_t i = 0; i < parts.size(); ++i) copy_into(parts[i], tensors[i], factor);
  return keep(whole);
}

Buffer Staging::write_all(const Tensors& tensors) {
  const auto [whole, parts] = make_room(tensors);
  for (std::size_t i = 0; i < parts.size(); ++i) copies_.emplace_back(tensors[i], parts[i]);
  return keep(whole);
}

ConstBuffer Staging::apart(ConstBuffer input, ConstBuffer output, std::ptrdiff_t in_place) {
  const auto element = static_cast<std::ptrdiff_t>(size_of(input.type));
  const auto bytes = [](ConstBuffer buffer) {
    return static_cast<std::ptrdiff_t>(buffer.count * size_of(buffer.type));
  };
  const std::ptrdiff_t shift =
      reinterpret_cast<std::intptr_t>(input.data) - reinterpret_cast<std::intptr_t>(output.data);
  if (input.count == 0 || shift >= bytes(output) || -shift >= bytes(input) ||
      (in_place != never_in_place && shift == in_place * element))
    return input;
  const NoAutograd guard;
  void* copy = keep(at::empty({bytes(input)}, at::kByte)).data;
  return {std::memcpy(copy, input.data, bytes(input)), input.count, input.type};
}

void Staging::copy_back() {
  for (const auto& [to, from] : std::exchange(copies_, {})) copy_into(to, from);
}

}  // namespace plait::pytorch
