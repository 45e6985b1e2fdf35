#pragma once

#include <ATen/core/Tensor.h>

namespace plait::pytorch {

/// What `at::bernoulli(like, chance)` gives, with the same effect on torch's generator. A mask of
/// bools on the CPU takes several times less time.
at::Tensor draw_mask(const at::Tensor& like, double chance);

}  // namespace plait::pytorch
