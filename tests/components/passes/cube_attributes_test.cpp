#include "tests/components/passes/fragment.hpp"

namespace plait::kit {
namespace {

using ir::Kind;
using ir::Role;
using ir::Space;
using testing::Each;
using testing::ElementsAre;

struct CubeAttributes : testing::Test, Fragment {
  [[nodiscard]] std::vector<std::optional<bool>> marks(Kind kind) const {
    std::vector<std::optional<bool>> found;
    for (const ir::Operation& copy : all(kind)) found.push_back(copy.is_nz);
    return found;
  }
  [[nodiscard]] DataType accumulator() const {
    return graph.type_of(all(Kind::multiply)[0].output());
  }
};

TEST_F(CubeAttributes, TheAccumulatorBecomesFp32OrInt32AndTheResultKeepsItsType) {
  using enum DataType;
  for (const auto& [operands, sums] : {std::pair{fp16, fp32},
                                       {bf16, fp32},
                                       {fp32, fp32},
                                       {int8, int32},
                                       {int16, int32},
                                       {int32, int32}}) {
    graph = {};
    type = operands;
    const Id result = matmul(copy_in(input({4, 8})), copy_in(input({8, 8})), 0, Role::output);
    run(passes::cube_attributes);
    EXPECT_EQ(accumulator(), sums);
    EXPECT_EQ(graph.type_of(result), operands);
  }
}

TEST_F(CubeAttributes, Mask1MarksTheLeftCopyIn) {
  const Id left = copy_in(input({64, 128}));
  matmul(left, copy_in(input({128, 128})), 1, Role::output);
  run(passes::cube_attributes);
  EXPECT_THAT(marks(Kind::copy_in), ElementsAre(true, false));
}

TEST_F(CubeAttributes, Mask1IsFoundThroughAViewThatFeedsTwoMatmuls) {
  const Id left = view(copy_in(input({128, 128})), {64, 128}, {64, 0}, Space::l1);
  const Id right = copy_in(input({128, 128}));
  for (int i = 0; i < 2; ++i) matmul(left, right, 1, Role::output);
  run(passes::cube_attributes);
  EXPECT_THAT(marks(Kind::copy_in), ElementsAre(true, false));
}

TEST_F(CubeAttributes, Mask4MarksTheCopyOutsWithMAndN) {
  for (int i = 0; i < 2; ++i)
    matmul(copy_in(input({64, 128})), copy_in(input({128, 128})), 4, Role::output);
  run(passes::cube_attributes);
  EXPECT_THAT(marks(Kind::copy_in), Each(false));
  EXPECT_THAT(marks(Kind::copy_out), ElementsAre(true, true));
  for (const ir::Operation& copy : all(Kind::copy_out))
    EXPECT_EQ(std::pair(copy.outer.value(), copy.inner.value()), std::pair(64L, 128L));
}

TEST_F(CubeAttributes, AllPiecesOfAnOperandThatIsGatheredInL1AreMarked) {
  const Id whole = input({1024, 128});
  const Id left = tensor({128, 128}, Space::l1);
  for (const std::int64_t row : {256, 512}) {
    for (const std::int64_t column : {0, 64})
      assemble(copy(Kind::copy_in, whole, tensor({64, 64}, Space::l1), {row, column}), left,
               {(row - 256) / 4, column});
  }
  const Id result = matmul(left, copy_in(input({128, 16})), 1, Role::output);
  run(passes::cube_attributes);
  EXPECT_EQ(accumulator(), DataType::fp32);
  EXPECT_EQ(graph.type_of(result), DataType::fp16);
  EXPECT_THAT(marks(Kind::copy_in), ElementsAre(true, true, true, true, false));
}

}  // namespace
}  // namespace plait::kit
