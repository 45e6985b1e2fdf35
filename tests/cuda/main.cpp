// Runs the conformance suite and those of tests/graphs on the device `cuda`, beside this folder's.

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>

#include "apps/kit/check_tests.hpp"
#include "apps/kit/conformance/suites.hpp"
#include "apps/library/parts.hpp"
#include "interfaces/graph/operator.hpp"
#include "tests/cuda/cards.hpp"

namespace plait::kit {

const std::vector<const char*> devices{"cuda"};

namespace {

/// The cases of tests/graphs that run nothing on `devices`, or little but more compilations.
/// And the one of 2^39 empty rows, since a card keeps a value for each row of a named length.
constexpr const char* only_for_the_host =
    "-*AllocatesNothing:*Team*:Builders.*:Dumps.*:Workspaces.*:DeviceBuffers.*:*.TheReference*:"
    "KernelForm.AnIndexEnds*:KernelForm.Scopes*:*.TheOperationsDoNotGrow*:*.APassThatIsNeeded*:"
    "*.IsTunedOnCopies*:CollectiveNodes.Are*:CollectiveNodes.Fuse*:CollectiveNodes.Have*:"
    "CollectiveNodes.Must*:CollectiveNodes.Never*:CollectiveNodes.OfNo*:CollectiveNodes.S*:"
    "*.AnyNumberOfEmptyRows*:*.TurningAPassOff*:CollectiveNodes.Take*:TuningMode.IsRefused*:"
    "TuningMode.Puts*";
/// These are slow on the stand-in, and others there cover the same. A filter can still name them.
constexpr const char* only_for_a_card =
    ":RandomGraphs.WithNamedSizesGiveTheSameBits*:RandomGraphs.OfInt32*:RandomGraphs.OfFp32*:"
    "*.DeterministicSplitK*";

void add_conformance_tests() {
  const Registry parts = parts_for({});
  Checks checks = device_suite({}, parts, "cuda");
  for (Check& check : checks) check.part = "Conformance";
  for (const auto& checked : parts.all_operators())
    checks.push_back(
        {"Examples", checked->name, [checked] { check_examples({}, *checked, "cuda"); }});
  add_tests(checks);
}

}  // namespace
}  // namespace plait::kit

int main(int count, char** arguments) {
  using namespace plait::kit;
  GTEST_FLAG_SET(filter,
                 std::string(only_for_the_host) + (is_on_stand_in() ? only_for_a_card : ""));
  testing::InitGoogleMock(&count, arguments);
  add_conformance_tests();
  // Each seed costs dozens of compilations.
  ::setenv("PLAIT_TEST_SEEDS", "8", 0);
  std::string cache = testing::TempDir() + "plait_cache.XXXXXX";
  if (::mkdtemp(cache.data()) == nullptr) return 1;
  ::setenv("PLAIT_CACHE", cache.c_str(), 0);
  const int status = RUN_ALL_TESTS();
  std::filesystem::remove_all(cache);
  return status;
}
