#pragma once

#include "plait/error.hpp"

namespace plait::fuzz {

/// Runs `action`, which may throw an error of this kind and no other.
template <class Action>
void allow(ErrorKind kind, Action action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() != kind) throw;
  }
}

}  // namespace plait::fuzz
