#pragma once

#include <chrono>
#include <thread>

namespace plait::kit {

/// Polls for what other threads or the kernel bring about. The limit only turns a hang into a
/// failure.
template <class Condition>
bool eventually(Condition holds) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace plait::kit
