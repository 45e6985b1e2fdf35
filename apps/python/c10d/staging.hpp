#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <span>
#include <vector>

#include "apps/python/c10d/copies.hpp"
#include "apps/python/c10d/reduction.hpp"
#include "plait/buffer.hpp"

namespace plait::pytorch {

/// The elements of a contiguous tensor. A complex number is two, and a dtype that Plait lacks is
/// its bytes; those and bool are foreign types.
Buffer elements_of(const at::Tensor& tensor);

/// Tensors as the flat buffers that one operation needs. A contiguous tensor is used where it lies;
/// any other goes through a copy. All are kept alive for as long as this is. It only notes the
/// copies and reads no values, since an earlier operation may still be writing them.
class Staging {
 public:
  using Tensors = std::vector<at::Tensor>;

  ConstBuffer read(const at::Tensor& tensor, const Reduction& reduction = {});
  Buffer write(const at::Tensor& tensor);
  /// To be read, and then written.
  Buffer update(const at::Tensor& tensor, const Reduction& reduction = {});

  /// One after another in a single buffer. They must have one dtype.
  ConstBuffer read_all(const Tensors& tensors, const Reduction& reduction = {});
  Buffer write_all(const Tensors& tensors);

  /// `input`, or a copy of it if it overlaps `output` in any way but that `in_place` allows: with
  /// the start of one being `in_place` elements into the other.
  ConstBuffer apart(ConstBuffer input, ConstBuffer output, std::ptrdiff_t in_place);
  static constexpr std::ptrdiff_t never_in_place = PTRDIFF_MIN;

  /// `update` for each. One that overlaps another goes through a copy, so that each is reduced
  /// once.
  std::vector<Buffer> update_each(const Tensors& tensors, std::span<const Reduction> reductions);

  /// Where all the tensors lie.
  [[nodiscard]] c10::Device device() const { return device_.value_or(at::kCPU); }

  /// To be made before the operation, and once it has succeeded.
  Copies copies_in;
  Copies copies_back;

 private:
  /// `given` is the program's tensor, for which `flat` stands.
  Buffer keep(const at::Tensor& flat, const at::Tensor& given);
  void hold(const at::Tensor& tensor);
  void stage_in(const at::Tensor& flat, const at::Tensor& tensor, const Reduction& reduction);
  void stage_back(const at::Tensor& tensor, const at::Tensor& flat);
  Buffer update_through_copy(const at::Tensor& tensor, const Reduction& reduction);

  // Storages, since a program may give a tensor another while the operation runs.
  c10::SmallVector<c10::Storage, 2> kept_;
  std::optional<c10::Device> device_;
  /// What the operation's floats stand for, by the first of its tensors.
  std::optional<ForeignType> floats_hold_;
};

/// Each tensor's count of Plait's elements.
std::vector<std::size_t> counts_of(const Staging::Tensors& tensors);

}  // namespace plait::pytorch
