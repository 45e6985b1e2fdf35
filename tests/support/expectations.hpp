#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string_view>
#include <thread>

#include "plait/error.hpp"

namespace plait::kit {

/// Whether `action` throws an error of this kind whose message holds `text`.
template <class Action>
testing::AssertionResult fails(Action action, ErrorKind kind, std::string_view text = "") {
  try {
    action();
  } catch (const Error& error) {
    const bool holds_text = std::string_view(error.what()).find(text) != std::string_view::npos;
    return testing::AssertionResult(error.kind() == kind && holds_text)
           << "it failed with kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not fail";
}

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
