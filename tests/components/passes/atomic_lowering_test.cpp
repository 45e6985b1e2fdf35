#include "tests/components/passes/fragment.hpp"

namespace plait::kit {
namespace {

using ir::Kind;
using ir::Space;
using passes::atomic_lowering;

struct AtomicLowering : testing::Test, Fragment {
  std::vector<Id> chains(int count, ir::Role role = ir::Role::internal) {
    std::vector<Id> results;
    results.reserve(count);
    for (int i = 0; i < count; ++i)
      results.push_back(matmul(copy_in(input({64, 128})), copy_in(input({128, 128})), 0, role));
    return results;
  }

  void reduce_acc(const std::vector<Id>& parts, Id to) {
    add({.kind = Kind::reduce_acc, .inputs = parts}, to);
  }
  void rmw(Id from, Id to, const Shape& offset = {64, 0}, Elementwise mode = Elementwise::add) {
    add({.kind = Kind::atomic_rmw, .inputs = {from}, .function = mode, .offset = offset}, to);
  }
  Id assembled() {
    return assemble(view(input({64, 128}), {64, 128}, {0, 0}, Space::ub), tensor({64, 128}));
  }

  [[nodiscard]] std::ptrdiff_t adds() const {
    return std::ranges::count(graph.operations, true, &ir::Operation::atomic);
  }
};

TEST_F(AtomicLowering, TheProducersOfAReduceAccAddIntoAZeroedFp32Workspace) {
  reduce_acc(chains(4), output({64, 128}));
  run(atomic_lowering);
  EXPECT_EQ(count(graph, Kind::reduce_acc), 0);
  EXPECT_EQ(graph.operations.front().kind, Kind::zero);
  for (const ir::Operation& copy : all(Kind::copy_out)) {
    EXPECT_TRUE(copy.atomic);
    EXPECT_EQ(copy.outputs, graph.operations.front().outputs);
    EXPECT_EQ(graph.type_of(copy.output()), DataType::fp32);
  }
  EXPECT_EQ(adds(), 4);
}

TEST_F(AtomicLowering, LeavesChainsWithNoReduceAccAlone) {
  chains(4, ir::Role::output);
  const std::vector<ir::Operation> before = graph.operations;
  run(atomic_lowering);
  EXPECT_TRUE(graph.operations == before);
}

TEST_F(AtomicLowering, RemovesAReduceAccOfOneInput) {
  reduce_acc(chains(1), output({64, 128}));
  run(atomic_lowering);
  EXPECT_EQ(count(graph, Kind::reduce_acc), 0);
}

TEST_F(AtomicLowering, RefusesAReduceAccWithTwoOutputs) {
  reduce_acc(chains(2), output({64, 128}));
  graph.operations.back().outputs.push_back(output({64, 128}));
  EXPECT_TRUE(is_refused_by(atomic_lowering.pre_check, "one output"));
}

TEST_F(AtomicLowering, TheAssembleBeforeAnRmwAddsAtTheSumOfBothOffsets) {
  for (const bool marked : {false, true}) {
    graph = {};
    const Id part = assembled();
    graph.operations.back().atomic = marked;
    rmw(part, output({128, 128}));
    run(atomic_lowering);
    EXPECT_EQ(count(graph, Kind::atomic_rmw), 0);
    ASSERT_EQ(count(graph, Kind::assemble), 1);
    EXPECT_TRUE(all(Kind::assemble)[0].atomic);
    EXPECT_EQ(all(Kind::assemble)[0].offset, (Sizes{64, 0}));
  }
}

TEST_F(AtomicLowering, AnotherModePassesThePreCheckAndFailsTheRunByName) {
  for (const Elementwise mode : {Elementwise::max, Elementwise::min}) {
    for (const bool marked : {false, true}) {
      graph = {};
      const Id part = assembled();
      graph.operations.back().atomic = marked;
      rmw(part, output({128, 128}), {64, 0}, mode);
      const std::string before = to_text(graph);
      EXPECT_NO_THROW(atomic_lowering.pre_check(graph));
      EXPECT_TRUE(
          fails([&] { run(atomic_lowering); }, ErrorKind::invalid_argument, traits_of(mode).name));
      EXPECT_EQ(to_text(graph), before);
    }
  }
}

TEST_F(AtomicLowering, RefusesAnRmwInUb) {
  for (const bool input_in_ub : {true, false}) {
    graph = {};
    rmw(tensor({64, 128}, input_in_ub ? Space::ub : Space::ddr),
        tensor({128, 128}, input_in_ub ? Space::ddr : Space::ub));
    EXPECT_TRUE(is_refused_by(atomic_lowering.pre_check, "DDR"));
  }
}

TEST_F(AtomicLowering, AReduceAccAndAnAssembleThatBothFeedAnRmwAreSummed) {
  const Id part = assembled();
  reduce_acc({input({64, 128}), input({64, 128})}, part);
  rmw(part, output({128, 128}));
  run(atomic_lowering);
  EXPECT_EQ(count(graph, Kind::reduce_acc) + count(graph, Kind::atomic_rmw), 0);
  EXPECT_EQ(adds(), 3);
}

TEST_F(AtomicLowering, AnInputWithAnotherReaderKeepsItsValueAndGetsACopy) {
  const Id part = assembled();
  rmw(part, output({128, 128}));
  assemble(part, output({64, 128}));
  run(atomic_lowering);
  EXPECT_FALSE(all(Kind::assemble)[0].atomic);
  EXPECT_EQ(adds(), 1);
}

TEST_F(AtomicLowering, AnAddDoesNotMoveAheadOfAReaderOfItsOutput) {
  const Id part = assembled();
  const Id sum = output({128, 128});
  assemble(sum, output({128, 128}));
  rmw(part, sum);
  run(atomic_lowering);
}

TEST_F(AtomicLowering, A16BitSumIsRoundedOnce) {
  const Id sum = output({1, 1});
  const auto number = [&](double value) { return graph.add_filled({type, {1, 1}}, {value}); };
  reduce_acc({number(2048), number(1), number(1)}, sum);
  run(atomic_lowering);
  EXPECT_EQ(load(values_of(graph)[0].data(), type).real, 2050);
}

}  // namespace
}  // namespace plait::kit
