#include "interfaces/graph/size.hpp"

#include "apps/kit/expectations.hpp"
#include "interfaces/graph/formulas.hpp"
#include "tests/support/dice.hpp"

namespace plait::kit {
namespace {

TEST(SizeAlgebra, SizesThatMultiplyOutAlikeAreEqual) {
  const Size a = "a";
  const Size b = "b";
  EXPECT_EQ((a + b) * (a - b), Size("a*a - b*b"));
  EXPECT_EQ((a * b * 12 + b * 4) / (b * 4), Size("3 * a + 1"));
  EXPECT_EQ((2 * a + 1) / 2, a);
  EXPECT_EQ(Size::min(a, a + b), a);
  EXPECT_EQ(Size::max(a, b), Size("max(b, a)"));
  EXPECT_NE(a / 2 * 2, a);
  EXPECT_THAT((a + b / 3).names(), testing::ElementsAre("a", "b"));
}

TEST(SizeAlgebra, DivisionRoundsDown) {
  EXPECT_EQ(Size("-7 // 2").value(), -4);
  EXPECT_EQ(Size("-7 % 2").value(), 1);
  EXPECT_EQ(Size("7 // 0").value(), 0);
}

TEST(SizeAlgebra, WhatCannotBeReadOrHeldIsRefused) {
  const auto is_refused = [](const std::string& text, std::string_view cause) {
    return fails([&] { static_cast<void>(Size(text).value()); }, ErrorKind::invalid_argument,
                 cause);
  };
  for (const char* text : {"", "a +", "(a", "a b", "min(a)", "1.5", "a / 2"})
    EXPECT_TRUE(is_refused(text, text));
  EXPECT_TRUE(is_refused("tokens", "\"tokens\" is known only in a run"));
  EXPECT_TRUE(is_refused("4294967296 * 4294967296", "overflows"));
  EXPECT_TRUE(is_refused(std::string(100'000, '('), ""));
  std::string product = "1";
  for (int i = 0; i < 40; ++i) product += " * (a" + std::to_string(i) + " + 1)";
  EXPECT_TRUE(is_refused(product, "too long"));
}

/// A size, and its value by plain arithmetic.
std::pair<Size, std::int64_t> random_size(Dice& dice, std::span<const SizeValue> values,
                                          int depth) {
  if (depth == 0) {
    const int number = dice.below(9) - 2;
    const SizeValue& named = values[dice.below(values.size())];
    if (dice.one_in(3)) return {number, number};
    return {std::string(named.name), named.value};
  }
  const auto [a, x] = random_size(dice, values, depth - 1);
  const auto [b, y] = random_size(dice, values, dice.below(depth));
  switch (dice.below(y == 0 ? 5 : 7)) {
    case 0:
      return {a + b, x + y};
    case 1:
      return {a - b, x - y};
    case 2:
      return {a * b, x * y};
    case 3:
      return {Size::min(a, b), std::min(x, y)};
    case 4:
      return {Size::max(a, b), std::max(x, y)};
    case 5:
      return {a / b, ir::divide_down(x, y)};
    default:
      return {a % b, x - (ir::divide_down(x, y) * y)};
  }
}

TEST(SizeAlgebra, SimplifyingPrintingAndCompilingKeepTheValue) {
  Dice dice(1);
  const std::vector<std::string> names{"a", "b", "c"};
  for (int round = 0; round < 2000; ++round) {
    const Shape numbers{dice.below(2), dice.below(8), dice.below(30)};
    const std::array<SizeValue, 3> values{
        {{"a", numbers[0]}, {"b", numbers[1]}, {"c", numbers[2]}}};
    const auto [size, value] = random_size(dice, values, 1 + dice.below(4));
    SCOPED_TRACE(size.text());
    ASSERT_EQ(size.at(values), value);
    ASSERT_EQ(Size(size.text()), size);
    ASSERT_LE(ir::range_of(size).least, value);
    ASSERT_GE(ir::range_of(size).most, value);
    ir::Formulas formulas(names);
    const auto place = formulas.add(size);
    std::vector<std::int64_t> registers(formulas.register_count());
    formulas.begin(numbers, registers.data());
    ASSERT_EQ(registers[place], value);
  }
}

}  // namespace
}  // namespace plait::kit
