#include "apps/python/c10d/staging.hpp"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "apps/python/c10d/no_autograd.hpp"

namespace plait::pytorch {
namespace {

void check_usable(const at::Tensor& tensor) { static_cast<void>(is_flat(tensor)); }

at::Tensor flat_like(const at::Tensor& tensor) {
  const NoAutograd guard;
  return at::empty(tensor.sizes(), tensor.options());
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
  std::pair room{at::empty({count}, tensors[0].options()), Staging::Tensors()};
  count = 0;
  for (const at::Tensor& tensor : tensors) {
    room.second.push_back(room.first.narrow(0, count, tensor.numel()).view(tensor.sizes()));
    count += tensor.numel();
  }
  return room;
}

/// torch's functions turn a complex tensor into pairs of floats before a backend sees it. Only the
/// view's base shows that, and a view that was made in inference mode has none.
ForeignType held_by_floats(const at::Tensor& floats) {
  const bool has_pairs = floats.dim() > 0 && floats.size(-1) == 2;
  const bool views_complex = floats.is_view() && floats._base().is_complex();
  if (has_pairs && views_complex)
    return foreign_type(c10::getDtypeNames(floats._base().scalar_type()).first);
  return has_pairs || views_complex ? ForeignType::unknown : ForeignType::none;
}

}  // namespace

Buffer elements_of(const at::Tensor& tensor) {
  const at::ScalarType dtype = tensor.scalar_type();
  const std::optional<DataType> known = type_for(dtype);
  const DataType type = known.value_or(DataType::uint8);
  const bool is_plain = known && dtype != at::kBool && !c10::isComplexType(dtype);
  return {tensor.data_ptr(), tensor.nbytes() / size_of(type), type,
          is_plain ? ForeignType::none : foreign_type(c10::getDtypeNames(dtype).first),
          tensor.is_cuda() ? DeviceId::cuda : DeviceId::cpu};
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

void Staging::hold(const at::Tensor& tensor) {
  if (!device_) device_ = tensor.device();
  TORCH_CHECK(tensor.device() == *device_,
              "the tensors of a call must be on one device, but one is on ", *device_,
              " and another on ", tensor.device());
  kept_.push_back(tensor.storage());
}

Buffer Staging::keep(const at::Tensor& flat, const at::Tensor& given) {
  hold(flat);
  Buffer buffer = elements_of(flat);
  if (buffer.foreign != ForeignType::none || !flat.is_floating_point()) return buffer;
  if (!floats_hold_) floats_hold_ = held_by_floats(given);
  buffer.foreign = *floats_hold_;
  return buffer;
}

void Staging::stage_in(const at::Tensor& flat, const at::Tensor& tensor,
                       const Reduction& reduction) {
  hold(tensor);
  copies_in.add(flat, tensor, reduction);
}

void Staging::stage_back(const at::Tensor& tensor, const at::Tensor& flat) {
  at::assert_no_internal_overlap(tensor);
  hold(tensor);
  copies_back.add(tensor, flat);
}

ConstBuffer Staging::read(const at::Tensor& tensor, const Reduction& reduction) {
  if (is_flat(tensor) && !reduction.changes_inputs()) return keep(tensor, tensor);
  const at::Tensor flat = flat_like(tensor);
  stage_in(flat, tensor, reduction);
  return keep(flat, tensor);
}

Buffer Staging::write(const at::Tensor& tensor) {
  if (is_flat(tensor)) return keep(tensor, tensor);
  const at::Tensor flat = flat_like(tensor);
  stage_back(tensor, flat);
  return keep(flat, tensor);
}

Buffer Staging::update_through_copy(const at::Tensor& tensor, const Reduction& reduction) {
  const at::Tensor flat = flat_like(tensor);
  stage_in(flat, tensor, reduction);
  stage_back(tensor, flat);
  return keep(flat, tensor);
}

Buffer Staging::update(const at::Tensor& tensor, const Reduction& reduction) {
  if (!is_flat(tensor)) return update_through_copy(tensor, reduction);
  if (reduction.changes_inputs()) copies_in.add(tensor, tensor, reduction);
  return keep(tensor, tensor);
}

std::vector<Buffer> Staging::update_each(const Tensors& tensors,
                                         std::span<const Reduction> reductions) {
  const auto start_of = [&](std::size_t i) {
    return reinterpret_cast<std::uintptr_t>(tensors[i].const_data_ptr());
  };
  std::vector<Buffer> buffers(tensors.size());
  const auto stage = [&](std::size_t i, auto method) {
    floats_hold_.reset();  // Each is a call of its own.
    buffers[i] = (this->*method)(tensors[i], reductions[i]);
  };
  std::vector<std::size_t> flat;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (is_flat(tensors[i])) {
      flat.push_back(i);
    } else {
      stage(i, &Staging::update_through_copy);
    }
  }
  std::ranges::sort(flat, {}, start_of);
  std::vector<std::size_t> apart;
  for (const std::size_t i : flat) {
    if (apart.empty() || start_of(i) >= start_of(apart.back()) + tensors[apart.back()].nbytes()) {
      apart.push_back(i);
    } else {
      stage(i, &Staging::update_through_copy);
    }
  }
  for (const std::size_t i : apart) stage(i, &Staging::update);
  return buffers;
}

ConstBuffer Staging::read_all(const Tensors& tensors, const Reduction& reduction) {
  const auto [whole, parts] = make_room(tensors);
  for (std::size_t i = 0; i < parts.size(); ++i) stage_in(parts[i], tensors[i], reduction);
  return keep(whole, tensors[0]);
}

Buffer Staging::write_all(const Tensors& tensors) {
  const auto [whole, parts] = make_room(tensors);
  for (std::size_t i = 0; i < parts.size(); ++i) stage_back(tensors[i], parts[i]);
  return keep(whole, tensors[0]);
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
  const at::Tensor copy = at::empty({bytes(input)}, at::device(device()).dtype(at::kByte));
  copies_in.add(copy, at::from_blob(const_cast<void*>(input.data), copy.sizes(), copy.options()));
  input.data = keep(copy, copy).data;
  return input;
}

}  // namespace plait::pytorch
