// The passes that come before the expansion, each alone.

#include "interfaces/graph/operator.hpp"
#include "tests/components/passes/fragment.hpp"

namespace plait::kit {
namespace {

using ir::Kind;
using testing::ElementsAre;
using enum Elementwise;

struct TensorPasses : testing::Test, Fragment {
  TensorPasses() { type = DataType::fp32; }

  Id map(Elementwise function, const std::vector<Id>& inputs) {
    return Fragment::add({.inputs = inputs, .function = function}, tensor(shape_of(inputs[0])));
  }
  void give(Id value) { assemble(value, output(shape_of(value))); }
  [[nodiscard]] std::vector<int> groups() const {
    std::vector<int> numbers;
    numbers.reserve(graph.operations.size());
    for (const ir::Operation& operation : graph.operations) numbers.push_back(operation.group);
    return numbers;
  }
};

TEST_F(TensorPasses, ShapeInferenceFillsInWhatIsUnknownAndOtherPassesAskForIt) {
  const Id product = Fragment::add(
      {.kind = Kind::matmul, .inputs = {input({3, 4}), input({2, 4, 5})}}, tensor({}));
  graph.storage_of(product).unknown = true;
  EXPECT_TRUE(fails([&] { begin_pass(passes::fusion, graph); }, ErrorKind::invalid_argument,
                    "shape_inference"));
  graph = finish_pass(passes::shape_inference, graph, {profile});
  EXPECT_EQ(shape_of(product), (Shape{2, 3, 5}));
}

TEST_F(TensorPasses, DeadCodeGoes) {
  const Id x = map(neg, {input({2, 2})});
  map(Elementwise::tanh, {map(mul, {x, x})});
  give(x);
  run(passes::dead_code);
  EXPECT_EQ(graph.operations.size(), 2);
}

TEST_F(TensorPasses, CommonSubexpressionsMergeAllTheWayButNotAcrossAWrite) {
  const Id x = assemble(input({2, 2}), tensor({2, 2}));
  give(map(neg, {x}));
  assemble(input({2, 2}), x);
  give(map(mul, {map(relu, {map(neg, {x})}), map(relu, {map(neg, {x})})}));
  run(passes::common_subexpressions);
  EXPECT_EQ(count(graph, Kind::map), 4);
}

TEST_F(TensorPasses, AMatmulFusesWithItsEpilogueAndAReaderFromOutsideClosesAGroup) {
  const Id product = Fragment::add({.kind = Kind::matmul, .inputs = {input({4, 4}), input({4, 4})}},
                                   tensor({4, 4}));
  const Id activated = map(relu, {map(sub, {product, input({4})})});
  give(activated);
  give(map(neg, {activated}));
  run(passes::fusion);
  EXPECT_THAT(groups(), ElementsAre(0, 0, 0, 1, 2, 3));
}

TEST_F(TensorPasses, ASoftmaxIsOneGroupOnlyWhileItsRowsFit) {
  for (const std::int64_t bytes : {1 << 20, 64}) {
    graph = {};
    profile.capacity[1] = bytes;
    Fragment::add({.kind = Kind::call,
                   .inputs = {input({3, 8})},
                   .call = std::make_shared<ir::Invocation>(
                       operator_named(builtin_operators(), "softmax"), Attributes())},
                  output({3, 8}));
    graph = finish_pass(passes::lowering, graph, {profile});
    run(passes::fusion);
    EXPECT_EQ(groups().back() == 0, bytes > 64);
  }
}

TEST_F(TensorPasses, ViewsTransposesAndAssemblesCostNothing) {
  const Id turned = Fragment::add(
      {.kind = Kind::transpose, .inputs = {input({4, 6})}, .axes = {1, 0}}, tensor({6, 4}));
  const Id whole = output({6, 4});
  assemble(map(neg, {view(turned, {2, 4}, {4, 0})}), whole);
  assemble(map(relu, {view(turned, {4, 4})}), whole, {2, 0});
  run(passes::in_place);
  EXPECT_EQ(graph.operations.size(), 2);
}

TEST_F(TensorPasses, AViewStaysACopyIfItsSourceIsWrittenLater) {
  const Id x = assemble(input({2, 2}), tensor({2, 2}));
  const Id before = view(x, {2, 2});
  assemble(map(neg, {x}), x);
  give(map(sub, {before, x}));
  run(passes::in_place);
  EXPECT_EQ(count(graph, Kind::view), 1);
}

TEST_F(TensorPasses, AChainOfAnyLengthNeedsTwoSlots) {
  Id x = input({2, 2});
  for (int i = 0; i < 9; ++i) x = map(neg, {x});
  give(x);
  run(passes::buffer_reuse);
  EXPECT_EQ(std::ranges::max(graph.storages, {}, &ir::Storage::slot).slot, 1);
}

}  // namespace
}  // namespace plait::kit
