#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string_view>

#include "apps/kit/eventually.hpp"
#include "plait/error.hpp"

namespace plait::kit {

/// Whether `action` throws an error of this kind whose message holds `text`.
template <class Action>
testing::AssertionResult fails(const Action& action, ErrorKind kind, std::string_view text = "") {
  try {
    action();
  } catch (const Error& error) {
    const bool holds_text = std::string_view(error.what()).find(text) != std::string_view::npos;
    return testing::AssertionResult(error.kind() == kind && holds_text)
           << "it failed with kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not fail";
}

}  // namespace plait::kit
