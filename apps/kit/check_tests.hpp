#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "apps/kit/conformance/check.hpp"

namespace plait::kit {

/// Makes each check a test of GoogleTest. Call it before the tests run, as in:
///
///     const bool added = add_tests(conformance_checks({.plugins = {"./libmine.so"}}));
inline bool add_tests(const Checks& checks) {
  class CheckTest : public testing::Test {
   public:
    explicit CheckTest(Check check) : check_(std::move(check)) {}
    void TestBody() override {
      if (const auto obstacle = check_.obstacle()) GTEST_SKIP() << *obstacle;
      check_.run();
    }

   private:
    Check check_;
  };
  for (const Check& check : checks) {
    std::string suite = check.part;
    std::ranges::replace(suite, ' ', '_');
    std::ranges::replace(suite, '-', '_');
    testing::RegisterTest(suite.c_str(), check.name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [check] { return new CheckTest(check); });
  }
  return !checks.empty();
}

}  // namespace plait::kit
