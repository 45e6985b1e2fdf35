#pragma once

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <vector>

#include "apps/python/c10d/reduction.hpp"

namespace plait::pytorch {

/// Whether the tensor's values are one plain run of memory. Throws unless Plait takes the tensor.
bool is_flat(const at::Tensor& tensor);

/// Copies between tensors that are made later, in order, and on any thread.
class Copies {
 public:
  /// Then `to` is made ready for the reduction. It may be `from` itself.
  void add(const at::Tensor& to, const at::Tensor& from, const Reduction& reduction = {});

  [[nodiscard]] bool are_made() const { return made_ == copies_.size(); }
  /// Copies a few MiB, and says whether that was the last. A device thread may do so: it needs no
  /// GIL as long as somebody else keeps the tensors' storages.
  bool step();
  void make_all();

 private:
  struct Copy {
    at::Tensor to;
    at::Tensor from;
    Reduction reduction;

    void make() const;
  };

  std::vector<Copy> copies_;
  std::size_t made_ = 0;
  std::vector<Copy> pieces_;  // What is left of the copy under way.
};

}  // namespace plait::pytorch
