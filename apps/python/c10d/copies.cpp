#include "apps/python/c10d/copies.hpp"

#include <c10/core/StreamGuard.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "apps/python/c10d/no_autograd.hpp"

namespace plait::pytorch {
namespace {

constexpr std::size_t most_bytes_in_a_step = std::size_t{4} << 20U;

}  // namespace

bool is_flat(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_cpu() || tensor.is_cuda(),
              "Plait takes CPU and CUDA tensors, but this one is on ", tensor.device());
  TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested(),
              "Plait takes dense tensors, and sparse COO ones in all_reduce, but this one is ",
              tensor.is_nested() ? "nested" : c10::str(tensor.layout()));
  return tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
}

// Aliases of its own, since a program may give its tensors other shapes or storages meanwhile.
void Copies::add(const at::Tensor& to, const at::Tensor& from, const Reduction& reduction) {
  copies_.push_back({to.tensor_data(), from.tensor_data(), reduction});
}

void Copies::Copy::make() const {
  const NoAutograd guard;
  if (!is_flat(to) || !is_flat(from) ||
      (to.is_cuda() && to.const_data_ptr() != from.const_data_ptr())) {
    to.copy_(from);
  } else if (to.nbytes() != 0 && to.const_data_ptr() != from.const_data_ptr()) {
    std::memcpy(to.data_ptr(), from.const_data_ptr(), to.nbytes());
  }
  reduction.prepare(to);
}

bool Copies::step_on_card() {
  if (made_ < copies_.size()) {
    const c10::Stream branch = point_->branch();
    const c10::StreamGuard guard(branch);
    make_all();
    end_.emplace(branch.device_type()).record(branch);
  }
  if (end_ && end_->query()) end_.reset();
  return are_made();
}

void Copies::await_branch() const {
  if (end_) end_->synchronize();
}

bool Copies::step() {
  if (point_ != nullptr) return step_on_card();
  const NoAutograd guard;
  for (std::size_t bytes = 0; bytes < most_bytes_in_a_step && !are_made();) {
    if (pieces_.empty()) pieces_.push_back(copies_[made_]);
    Copy piece = std::move(pieces_.back());
    pieces_.pop_back();
    while (piece.to.nbytes() > most_bytes_in_a_step) {
      const at::IntArrayRef sizes = piece.to.sizes();
      const auto axis =
          std::ranges::find_if(sizes, [](auto size) { return size > 1; }) - sizes.begin();
      const Copy whole = piece;
      const auto part = [&](std::int64_t start, std::int64_t end) {
        return Copy{whole.to.slice(axis, start, end), whole.from.slice(axis, start, end),
                    whole.reduction};
      };
      pieces_.push_back(part(sizes[axis] / 2, sizes[axis]));
      piece = part(0, sizes[axis] / 2);
    }
    piece.make();
    bytes += piece.to.nbytes();
    if (pieces_.empty()) ++made_;
  }
  return are_made();
}

void Copies::make_all() {
  while (made_ < copies_.size()) copies_[made_++].make();
}

}  // namespace plait::pytorch
