#include "apps/python/c10d/call_point.hpp"

#include <c10/core/impl/VirtualGuardImpl.h>

namespace plait::pytorch {
namespace {

c10::Stream current_on(c10::Device card) {
  return c10::impl::VirtualGuardImpl(card.type()).getStream(card);
}

}  // namespace

CudaStream current_stream_of(c10::Device device) {
  return {device.is_cuda() ? current_on(device).native_handle() : nullptr};
}

CallPoint::CallPoint(c10::Device card) : callers_(current_on(card)), event_(card.type()) {
  event_.record(callers_);
}

c10::Stream CallPoint::branch() const {
  const std::scoped_lock lock(mutex_);
  if (!branch_) {
    branch_ = c10::impl::VirtualGuardImpl(card().type()).getStreamFromGlobalPool(card(), true);
    event_.block(*branch_);
  }
  return *branch_;
}

void CallPoint::hold_back_current_stream() const {
  if (const c10::Stream current = current_on(card()); current != callers_) event_.block(current);
}

}  // namespace plait::pytorch
