#pragma once

#include "apps/python/c10d/staging.hpp"
#include "plait/communicator.hpp"

namespace plait::pytorch {

/// Replaces a sparse COO tensor by the coalesced sum, or mean, of all ranks'. It blocks, since how
/// much comes from each rank is only known after a first exchange.
void all_reduce_sparse(Communicator& group, const at::Tensor& tensor, const Reduction& reduction,
                       const CallOptions& how);

}  // namespace plait::pytorch
