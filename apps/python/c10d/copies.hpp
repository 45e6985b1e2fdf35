#pragma once

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <optional>
#include <vector>

#include "apps/python/c10d/call_point.hpp"
#include "apps/python/c10d/reduction.hpp"

namespace plait::pytorch {

/// Whether the tensor's values are one plain run of memory. Throws unless Plait takes the tensor.
bool is_flat(const at::Tensor& tensor);

/// Copies between tensors that are made later, in order, and on any thread.
class Copies {
 public:
  /// Then `to` is made ready for the reduction. It may be `from` itself.
  void add(const at::Tensor& to, const at::Tensor& from, const Reduction& reduction = {});

  [[nodiscard]] bool are_made() const { return made_ == copies_.size() && !end_; }
  /// Copies a few MiB, and says whether that was the last. A device thread may do so: it needs no
  /// GIL as long as somebody else keeps the tensors' storages.
  bool step();
  /// On a card they go on this thread's current stream, and are not waited for.
  void make_all();

  /// For copies on a card. The first `step` then puts them all on a branch from that point, and the
  /// others only look whether they have ended.
  void branch_from(const CallPoint& point) { point_ = &point; }
  /// Waits for what has been put there.
  void await_branch() const;

 private:
  struct Copy {
    at::Tensor to;
    at::Tensor from;
    Reduction reduction;

    void make() const;
  };

  bool step_on_card();

  std::vector<Copy> copies_;
  std::size_t made_ = 0;
  std::vector<Copy> pieces_;  // What is left of the copy under way.
  const CallPoint* point_ = nullptr;
  std::optional<c10::Event> end_;
};

}  // namespace plait::pytorch
