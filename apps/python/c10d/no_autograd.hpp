#pragma once

#include <ATen/core/LegacyTypeDispatch.h>

namespace plait::pytorch {

/// Plait's copies are no part of the user's graph, and may write to leaves and inference tensors.
using NoAutograd = at::AutoDispatchBelowADInplaceOrView;

}  // namespace plait::pytorch
