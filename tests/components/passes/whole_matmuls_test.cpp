#include "tests/components/passes/fragment.hpp"

namespace plait::kit {
namespace {

struct WholeMatmuls : testing::Test, Fragment {
  WholeMatmuls() { profile.name = "cuda"; }

  /// With one row, the least that goes to the library.
  Id product(Id row, std::int64_t columns = 256) {
    return Fragment::add({.kind = ir::Kind::matmul, .inputs = {row, input({512, columns})}},
                         tensor({1, columns}));
  }
  Id apply(Elementwise function, const std::vector<Id>& inputs) {
    return Fragment::add({.inputs = inputs, .function = function}, tensor(shape_of(inputs[0])));
  }
  void give(Id value) { assemble(value, output(shape_of(value))); }

  [[nodiscard]] std::string names() const {
    std::string text;
    for (const ir::Operation& operation : graph.operations) (text += name_of(operation)) += ' ';
    return text;
  }
};

TEST_F(WholeMatmuls, ALargeOneGetsAKernelAheadOfWhatItDoesNotNeed) {
  const Id x = apply(Elementwise::neg, {input({1, 512})});
  const Id gate = apply(Elementwise::relu, {product(x)});
  give(apply(Elementwise::min, {gate, product(x)}));
  run(passes::whole_matmuls);
  EXPECT_EQ(names(), "neg kernel matmul end kernel matmul end relu min assemble ");
  run(passes::lowering);
  EXPECT_EQ(count(graph, ir::Kind::matmul), 2);
}

TEST_F(WholeMatmuls, ItStaysBehindAReadOfWhatItOverwrites) {
  const Id result = assemble(input({1, 256}), tensor({1, 256}));
  give(apply(Elementwise::neg, {result}));
  Fragment::add({.kind = ir::Kind::matmul, .inputs = {input({1, 512}), input({512, 256})}}, result);
  give(result);
  run(passes::whole_matmuls);
  EXPECT_EQ(names(), "assemble neg kernel matmul end assemble assemble ");
}

TEST_F(WholeMatmuls, ItTakesOverTheRoundingOfItsResult) {
  const Id wide = product(input({1, 512}));
  graph.storage_of(wide).type = DataType::fp32;
  give(apply(Elementwise::cast, {wide}));
  run(passes::whole_matmuls);
  EXPECT_EQ(names(), "kernel matmul end assemble ");
}

TEST_F(WholeMatmuls, ASmallOneAndThoseOfOtherProfilesStay) {
  give(product(input({1, 512}), 255));
  run(passes::whole_matmuls);
  give(product(input({1, 512})));
  profile.name = "chip";
  run(passes::whole_matmuls);
  EXPECT_EQ(count(graph, ir::Kind::kernel), 0);
}

}  // namespace
}  // namespace plait::kit
