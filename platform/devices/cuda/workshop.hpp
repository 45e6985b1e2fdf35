#pragma once

#include "platform/devices/cuda/blas.hpp"
#include "platform/devices/cuda/compiler.hpp"
#include "platform/devices/cuda/faults.hpp"

namespace plait::cuda {

/// What a device's queues and programs share.
struct Workshop {
  Workshop(int ordinal, int cores)
      : card(std::make_shared<Card>(ordinal)), compiler(card, cores), faults(card) {}

  const std::shared_ptr<Card> card;
  Compiler compiler;
  Faults faults;
  Blas blas{card};
};

}  // namespace plait::cuda
