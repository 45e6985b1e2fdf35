#pragma once

#include <ATen/core/Tensor.h>

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <utility>
#include <vector>

#include "plait/buffer.hpp"

namespace plait::pytorch {

/// A c10d reduction of one dtype, in Plait's terms.
struct Reduction {
  /// Throws if there is no such reduction of that dtype.
  Reduction(const c10d::ReduceOp& wanted, at::ScalarType dtype);

  Op op = Op::sum;
  /// What PREMUL_SUM multiplies each input by; otherwise undefined.
  at::Tensor factor;
};

/// The elements of a contiguous tensor. A complex number is two, and a dtype that Plait lacks is
/// its bytes.
Buffer elements_of(const at::Tensor& tensor);

/// Tensors as the flat buffers that one operation needs. A contiguous tensor is used where it lies;
/// any other goes through a copy. All are kept alive for as long as this is.
class Staging {
 public:
  using Tensors = std::vector<at::Tensor>;

  ConstBuffer read(const at::Tensor& tensor, const at::Tensor& factor = {});
  Buffer write(const at::Tensor& tensor);
  /// To be read, and then written.
  Buffer update(const at::Tensor& tensor, const at::Tensor& factor = {});

  /// One after another in a single buffer. They must have one dtype.
  ConstBuffer read_all(const Tensors& tensors, const at::Tensor& factor = {});
  Buffer write_all(const Tensors& tensors);

  /// `input`, or a copy of it if it overlaps `output` in any way but that `in_place` allows: with
  /// the start of one being `in_place` elements into the other.
  ConstBuffer apart(ConstBuffer input, ConstBuffer output, std::ptrdiff_t in_place);
  static constexpr std::ptrdiff_t never_in_place = PTRDIFF_MIN;

  /// `update` for each. One that overlaps another goes through a copy, so that each is reduced
  /// once.
  std::vector<Buffer> update_each(const Tensors& tensors, const at::Tensor& factor);

  [[nodiscard]] bool has_copies() const { return !copies_.empty(); }
  /// Once the operation has succeeded.
  void copy_back();

 private:
  Buffer keep(const at::Tensor& flat);
  Buffer update_through_copy(const at::Tensor& tensor, const at::Tensor& factor);

  // Storages, since a program may give a tensor another while the operation runs.
  c10::SmallVector<c10::Storage, 2> kept_;
  std::vector<std::pair<at::Tensor, at::Tensor>> copies_;  // To, and from.
};

/// Each tensor's count of Plait's elements.
std::vector<std::size_t> counts_of(const Staging::Tensors& tensors);

}  // namespace plait::pytorch
