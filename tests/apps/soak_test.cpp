#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "tests/support/process.hpp"

namespace plait {
namespace {

TEST(Soak, FindsNothingWrongOnOneServerOrTwo) {
  for (const char* topology : {"3", "2x2"}) {
    const ProcessResult result =
        Process(plait_command({"soak", "--topology", topology, "--calls", "1200", "--json"}))
            .finish();
    ASSERT_EQ(result.exit_code, 0) << result.errors;
    EXPECT_EQ(result.errors, "");
    const auto report = nlohmann::json::parse(result.output);
    EXPECT_EQ(report.at("calls"), 1200);
    EXPECT_EQ(report.at("wrong"), 0);
  }
}

TEST(Soak, RefusesToMakeNoCalls) {
  const ProcessResult result = Process(plait_command({"soak", "--calls", "0"})).finish();
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_THAT(result.errors, testing::HasSubstr("--calls"));
}

}  // namespace
}  // namespace plait
