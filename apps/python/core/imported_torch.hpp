#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <utility>
#include <vector>

#include "apps/python/core/array.hpp"
#include "plait/kernel.hpp"

namespace plait::python {

/// The program's torch, of which this module links nothing. It needs the GIL.
class Torch {
 public:
  /// Null until the program has imported it.
  static const Torch* find();

  [[nodiscard]] bool is_tensor(nanobind::handle object) const;
  /// Whether a tensor's memory is all that there is to it.
  [[nodiscard]] bool is_plain(nanobind::handle object) const;
  [[nodiscard]] bool wants_gradient(nanobind::handle tensor) const;

  /// Torch's `__dlpack__` spends some microseconds in Python. For a plain tensor it only leads to
  /// this capsule; for any other object there is none.
  [[nodiscard]] nanobind::object capsule_of(nanobind::handle object) const;
  /// False for a tensor that must go the general way, which may refuse it.
  bool view(nanobind::handle tensor, ArrayView& into, std::optional<OnCard>& card) const;
  void note_writes(const nanobind::list& tensors) const { increment_version_(tensors); }

  /// On that card, or else on the current one. Before torch has used CUDA, it is the default.
  [[nodiscard]] CudaStream current_stream(std::optional<int> card) const;

  nanobind::object module;

 private:
  explicit Torch(nanobind::handle torch);
  static nanobind::object interned(const char* name);

  nanobind::object tensor_, parameter_, strided_, boolean_, is_grad_enabled_, increment_version_,
      is_cuda_initialized_, raw_stream_;
  std::vector<std::pair<nanobind::object, DataType>> types_;
  nanobind::object is_cpu_ = interned("is_cpu"), is_cuda_ = interned("is_cuda"),
                   get_device_ = interned("get_device"), layout_ = interned("layout"),
                   is_neg_ = interned("is_neg"), dtype_ = interned("dtype"),
                   data_ptr_ = interned("data_ptr"), shape_ = interned("shape"),
                   stride_ = interned("stride"), requires_grad_ = interned("requires_grad");
};

}  // namespace plait::python
