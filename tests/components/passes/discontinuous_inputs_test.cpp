#include "tests/components/passes/fragment.hpp"

namespace plait::kit {
namespace {

using ir::Kind;
using ir::Space;
using passes::discontinuous_inputs;

struct DiscontinuousInputs : testing::Test, Fragment {
  Id rows(Id of, std::int64_t first) { return graph.add_window(of, {{first, 0}, {16, 128}}); }

  void stack(const std::vector<Id>& parts) {
    const Id whole = output({64, 128});
    for (std::int64_t row = 0; const Id part : parts) assemble(part, whole, {16 * row++, 0});
  }

  void expect_unchanged() {
    const std::vector<ir::Operation> before = graph.operations;
    EXPECT_NO_THROW(discontinuous_inputs.post_check(graph));
    run(discontinuous_inputs);
    EXPECT_TRUE(graph.operations == before);
  }

  void expect_mended(std::size_t operations) {
    EXPECT_TRUE(is_refused_by(discontinuous_inputs.post_check));
    run(discontinuous_inputs);
    EXPECT_NO_THROW(discontinuous_inputs.post_check(graph));
    EXPECT_EQ(graph.operations.size(), operations);
  }

  void stack_with_a_gap() {
    const Id shared = input({32, 128});
    stack({rows(shared, 0), input({16, 128}), rows(shared, 16), input({16, 128})});
  }
};

TEST_F(DiscontinuousInputs, FourStoragesStay) {
  stack({input({16, 128}), input({16, 128}), input({16, 128}), input({16, 128})});
  expect_unchanged();
}

TEST_F(DiscontinuousInputs, NeighboursFromOneStorageStay) {
  const Id shared = input({32, 128});
  stack({input({16, 128}), rows(shared, 0), rows(shared, 16), input({16, 128})});
  expect_unchanged();
}

TEST_F(DiscontinuousInputs, AStorageWhosePartsMoveApartHasEveryInputCopied) {
  stack_with_a_gap();
  expect_mended(12);
}

TEST_F(DiscontinuousInputs, StoragesThatAreOnlyHalfUsedHaveEveryInputCopied) {
  stack({rows(input({32, 128}), 0), rows(input({32, 128}), 16), rows(input({32, 128}), 0),
         rows(input({32, 128}), 16)});
  expect_mended(12);
}

TEST_F(DiscontinuousInputs, NewTensorsInheritTheValidShape) {
  stack_with_a_gap();
  const Sizes valid{9, 100};
  for (const ir::Operation& operation : graph.operations)
    graph.tensors[operation.inputs[0]].valid = valid;
  expect_mended(12);
  for (const ir::Operation& copy : all(Kind::view)) {
    EXPECT_EQ(graph.tensors[copy.output()].valid, valid);
    EXPECT_EQ(graph.space_of(copy.output()), Space::ub);
  }
}

TEST_F(DiscontinuousInputs, ATensorBetweenAViewAndAnAssembleMovesToUb) {
  const Id between = view(input({64, 128}), {16, 128}, {8, 0});
  assemble(between, output({16, 128}));
  expect_mended(2);
  EXPECT_EQ(graph.space_of(between), Space::ub);
}

TEST_F(DiscontinuousInputs, AnAssembleWithNoOffsetFailsThePostCheck) {
  add({.kind = Kind::assemble, .inputs = {input({16, 128})}}, output({16, 128}));
  EXPECT_TRUE(is_refused_by(discontinuous_inputs.post_check, "no offset"));
}

TEST_F(DiscontinuousInputs, ViewsOfOneInputThatAreAssembledInPairsGetNoFurtherCopies) {
  const Id matrix = input({128, 128});
  std::vector<Id> columns;
  for (const std::int64_t column : {0, 1}) {
    const Id whole = tensor({128, 1});
    for (const std::int64_t row : {0, 64})
      assemble(view(matrix, {64, 1}, {row, column}), whole, {row, 0});
    columns.push_back(view(whole, {128, 1}, {0, 0}, Space::ub));
  }
  const Id difference =
      add({.inputs = columns, .function = Elementwise::sub}, tensor({128, 1}, Space::ub));
  copy(Kind::copy_out,
       add({.inputs = {difference}, .function = Elementwise::exp}, tensor({128, 1}, Space::ub)),
       output({128, 1}));
  run(discontinuous_inputs);
  EXPECT_EQ(count(graph, Kind::view), 6);
  EXPECT_EQ(count(graph, Kind::assemble), 4);
}

}  // namespace
}  // namespace plait::kit
