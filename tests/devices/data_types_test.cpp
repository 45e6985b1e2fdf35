#include <gtest/gtest.h>

#include <tuple>

#include "interfaces/collective/limits.hpp"

namespace plait {
namespace {

TEST(DataTypes, TheLanguagesNumbersFindTheirRows) {
  EXPECT_EQ(detail::type_of<std::int16_t>(), DataType::int16);
  EXPECT_EQ(detail::type_of<unsigned long long>(), DataType::uint64);
  EXPECT_EQ(detail::type_of<float>(), DataType::fp32);
  EXPECT_EQ(type_with(NumberKind::ieee_float, 16), DataType::fp16);
  EXPECT_EQ(type_with(NumberKind::brain_float, 16), DataType::bf16);
  EXPECT_FALSE(is_valid(type_with(NumberKind::signed_integer, 128)));
}

TEST(DataTypes, ANumberThatIsNoTypeHasNoSizeAndNoName) {
  const auto none = static_cast<DataType>(type_traits.size());
  EXPECT_FALSE(is_valid(none));
  EXPECT_EQ(size_of(none), 0);
  EXPECT_EQ(name_of(none), "unknown");
}

TEST(Signatures, GiveBackEachCallWithAnyOf64TypesAndTheLastRoot) {
  for (int number = 0; number <= static_cast<int>(Collective::split); ++number) {
    const auto collective = static_cast<Collective>(number);
    for (std::size_t op = 0; op < (reduces(collective) ? op_names.size() : 1); ++op) {
      for (const auto type : {DataType::int8, DataType::fp64, static_cast<DataType>(63)}) {
        const Signature call{.form = Signature::form_of(collective, type, Op(op), most_ranks - 1)};
        EXPECT_EQ(
            std::tuple(call.collective(), call.type(), call.op(), call.detail(), call.is_bucket()),
            std::tuple(collective, type, Op(op), (1U << 20U) - 1, false));
      }
    }
    const Signature bucket{.form =
                               Signature::bucket_form_of(collective, DataType::bf16, Op::max, 5)};
    EXPECT_EQ(std::tuple(bucket.collective(), bucket.op(), bucket.is_bucket()),
              std::tuple(collective, reduces(collective) ? Op::max : Op::sum, true));
  }
}

}  // namespace
}  // namespace plait
