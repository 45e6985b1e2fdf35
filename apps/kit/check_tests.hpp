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
    explicit CheckTest(std::function<void()> run) : run_(std::move(run)) {}
    void TestBody() override { run_(); }

   private:
    std::function<void()> run_;
  };
  for (const Check& check : checks) {
    std::string suite = check.part;
    std::ranges::replace(suite, ' ', '_');
    std::ranges::replace(suite, '-', '_');
    testing::RegisterTest(suite.c_str(), check.name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [run = check.run] { return new CheckTest(run); });
  }
  return !checks.empty();
}

}  // namespace plait::kit
