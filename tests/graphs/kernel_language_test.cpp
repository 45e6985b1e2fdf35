// Kernels that users write in C++. The Python tests go through the constructs one by one.

#include <fmt/format.h>

#include <numeric>

#include "apps/kit/expectations.hpp"
#include "plait/kernel.hpp"
#include "tests/graphs/runs.hpp"
#include "tests/support/scratch_folder.hpp"

namespace plait::kit {
namespace {

using Floats = std::vector<float>;
using Tensors = std::vector<Tensor>;

struct KernelLanguage : ScratchFolder {
  /// Sums the rows that each sequence has between its offsets, and counts the odd sequences.
  const Kernel sums{
      "sums",
      {{"x", {"rows", each_size}}, {"offsets", {"n + 1"}}, {"y", {"n", each_size}}, "odd"},
      [](KernelBuilder& kernel, const Tensors& given) {
        for (const Size& s : kernel.parallel(given[2].sizes()[0])) {
          const Tensor total = kernel.zeros(DataType::fp32, {given[0].sizes()[1]});
          const Size end = given[1][{s + 1}].integer();
          for (const Size& row : kernel.loop(given[1][{s}].integer(), end, 2))
            total[{}] += given[0][{Slice{row, Size::min(row + 2, end)}}].sum({0});
          kernel.label("store", [&] { given[2][{s}] = total; });
          kernel.when(are_equal(s % 2, 1), [&] { kernel.atomic_add(given[3][{0}], 1); });
        }
      }};
  const Floats x{1, 10, 2, 20, 3, 30, 4, 40};
  std::vector<std::int32_t> offsets{0, 3, 3, 4, 4};
  const Floats wanted{6, 60, 0, 0, 4, 40, 0, 0};
  Floats y = Floats(8, -1);
  std::vector<std::int64_t> odd{0};

  std::vector<ArrayView> arguments() {
    return {{x, {4, 2}}, {offsets, {5}}, {y, {4, 2}}, {odd, {1}}};
  }

  static testing::AssertionResult is_refused(const std::string& cause, const Kernel::Body& body) {
    Floats values(4);
    const CompiledKernel compiled(shared_runtime(), {"mistake", {{"y", {"n"}}}, body},
                                  {.device = devices[0]});
    return fails([&] { compiled({{values, {4}}}); }, ErrorKind::invalid_argument, cause);
  }
};

std::string lines_above(int count, SourceLine here = {}) {
  return fmt::format("{}:{}: ", here.file, here.number - count);
}

TEST_F(KernelLanguage, RunsOnEachDeviceAndSaysWhatItWrites) {
  for (const char* device : devices) {
    y.assign(8, -1);
    odd[0] = 0;
    EXPECT_EQ(CompiledKernel(shared_runtime(), sums, {.device = device}).run(arguments()),
              (std::vector{false, false, true, true}));
    EXPECT_EQ(y, wanted);
    EXPECT_EQ(odd[0], 2);
  }
}

TEST_F(KernelLanguage, TakesStridesAndRefusesViewsThatDoNotFit) {
  const CompiledKernel compiled(shared_runtime(), sums, {.device = devices[0]});
  compiled({{x, {4, 2}}, {offsets, {5}}, {y, {4, 2}, {1, 4}}, {odd, {1}}});
  EXPECT_EQ(y, (Floats{6, 0, 4, 0, 60, 0, 40, 0}));
  EXPECT_TRUE(fails([&] { return ArrayView(y, {3, 3}); }, ErrorKind::invalid_argument, "has 8"));
  const auto write_constants = [&] {
    compiled({{x, {4, 2}}, {offsets, {5}}, {wanted, {4, 2}}, {odd, {1}}});
  };
  EXPECT_TRUE(fails(write_constants, ErrorKind::invalid_argument, "\"y\" is read-only"));
}

TEST_F(KernelLanguage, IsANodeOfAGraphThatRunsFromAFile) {
  Graph graph;
  const Tensor rows = graph.input("x", DataType::fp32, {"tokens", 2});
  const Tensor starts = graph.input("offsets", DataType::int32, {"batch + 1"});
  const Tensor totals = graph.zeros(DataType::fp32, {"batch", 2});
  graph.call(sums, {-rows, starts, totals, graph.zeros(DataType::int64, {1})});
  graph.output("y", -totals);
  for (const char* name : {"sums.plait", "sums.json"}) {
    graph.save(folder / name);
    y.assign(8, -1);
    CompiledGraph(shared_runtime(), Graph::load(folder / name), {.device = devices[0]})
        .run(std::array{ConstBuffer(x), ConstBuffer(offsets)}, std::array{Buffer(y)});
    EXPECT_EQ(y, wanted);
  }
}

TEST_F(KernelLanguage, IsTunedOnCopiesAndTimedByItsLabels) {
  CompiledKernel compiled(shared_runtime(), sums);
  const std::array<TileHints, 2> candidates{TileHints{.vector = {1}}, TileHints()};
  EXPECT_EQ(compiled.tune(arguments(), candidates).size(), 2);
  EXPECT_EQ(odd[0], 0);
  EXPECT_EQ(std::ranges::count(compiled.timeline(arguments()).labels, "store"), 1);
  EXPECT_EQ(y, wanted);
}

TEST_F(KernelLanguage, NamesTheLineOfAnIndexThatIsOutside) {
  const Kernel::Body body = [](KernelBuilder& kernel, const Tensors& given) {
    for (const Size& i : kernel.loop(given[0].sizes()[0])) given[0][{i + 1}] = 1;
  };
  EXPECT_TRUE(is_refused(lines_above(2) + "the index 4 is outside \"y\"", body));
}

TEST_F(KernelLanguage, RefusesWhatAVariableCarriesFromTripToTrip) {
  const Kernel::Body rebinds = [](KernelBuilder& kernel, const Tensors& given) {
    Tensor state = kernel.zeros(DataType::fp32, {});
    for (const Size& i : kernel.loop(3)) state = state * 2 + given[0][{i}];
  };
  EXPECT_TRUE(is_refused(lines_above(2) + "this uses a tensor of an earlier trip", rebinds));
  const Kernel::Body counts = [](KernelBuilder& kernel, const Tensors& given) {
    int count = 0;
    for (const Size& i : kernel.loop(3)) given[0][{i}] = ++count;
  };
  EXPECT_TRUE(is_refused(lines_above(2) + "this does something else in the next trip", counts));
}

TEST_F(KernelLanguage, RefusesALoopThatIsLeftEarly) {
  const Kernel::Body body = [](KernelBuilder& kernel, const Tensors& given) {
    for (const Size& i : kernel.loop(3)) {
      given[0][{i}] = 1;
      break;
    }
  };
  EXPECT_TRUE(is_refused(lines_above(5) + "the body of this loop was left early", body));
}

}  // namespace
}  // namespace plait::kit
