#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "interfaces/graph/size.hpp"

namespace plait::ir {

/// Sizes, turned into steps on an array of *registers*, to be computed quickly and with no
/// allocation. Equal parts are computed once, and constant ones ahead of time.
///
/// Each step belongs to a *level*: 0 if it needs only named sizes, and otherwise that of the last
/// declared of its variables. So it is computed outside the loops that it does not depend on.
/// That may be ahead of the branch or the check which guards it, so an overflow only gives
/// `overflowed`, as does all that is made of that. Whoever uses a register refuses it.
class Formulas {
 public:
  using Register = std::uint32_t;

  static constexpr std::int64_t overflowed = INT64_MIN;
  static std::int64_t checked(std::int64_t value) {
    if (value == overflowed) refuse_overflow();
    return value;
  }

  struct Variable {
    Register place = 0;
    std::uint32_t level = 0;

    friend bool operator==(const Variable&, const Variable&) = default;
  };

  /// Runs bring the values of the names, which are sorted, and then those of the `given`
  /// variables, which count as named sizes.
  explicit Formulas(std::span<const std::string> names, std::span<const std::uint32_t> given = {});

  Variable declare(std::uint32_t variable);
  /// For the index of a loop with one trip.
  void declare_zero(std::uint32_t variable) { variables_[variable] = constant(0); }
  [[nodiscard]] Register place_of(std::uint32_t variable) const { return variables_.at(variable); }

  Register add(const Size& size);
  Register constant(std::int64_t number);
  /// a * b + c
  Register multiply_add(Register a, Register b, Register c) {
    return apply(Code::multiply_add, a, b, c);
  }
  Register multiply(Register a, Register b) { return multiply_add(a, b, constant(0)); }
  Register sum(Register a, Register b) { return multiply_add(a, constant(1), b); }
  Register difference(Register a, Register b) { return multiply_add(b, constant(-1), a); }
  Register quotient(Register a, Register b);
  Register min(Register a, Register b) { return apply(Code::min, a, b, b); }
  Register max(Register a, Register b) { return apply(Code::max, a, b, b); }
  Register round_up(Register a, std::int64_t to);

  /// Nothing more will be added. It forgets the names, so that equal steps compare equal.
  void finish();
  [[nodiscard]] std::size_t digest() const;
  friend bool operator==(const Formulas&, const Formulas&) = default;

  /// Its value, if that is the same in all runs.
  [[nodiscard]] std::optional<std::int64_t> known(Register place) const;
  [[nodiscard]] std::size_t register_count() const { return initial_.size(); }

  /// Fills in the constants, the sizes and level 0, where it refuses an overflow at once.
  void begin(std::span<const std::int64_t> sizes, std::int64_t* registers) const;
  /// Once the level's variable is in its register.
  void compute(std::uint32_t level, std::int64_t* registers) const {
    for (const Step& step : steps_[level]) registers[step.result] = run(step, registers);
  }

 private:
  enum class Code : std::uint8_t { multiply_add, quotient, shift_right, min, max };

  struct Step {
    Code code;
    Register result;
    Register a;
    Register b;
    Register c;

    friend bool operator==(const Step&, const Step&) = default;
  };

  [[noreturn]] static void refuse_overflow();

  static std::int64_t run(const Step& step, const std::int64_t* registers) {
    std::int64_t a = registers[step.a];
    const std::int64_t b = registers[step.b];
    const std::int64_t c = registers[step.c];
    if (step.code == Code::min) return std::min(a, b);
    if (std::min({a, b, c}) == overflowed) return overflowed;
    if (step.code == Code::multiply_add)
      return __builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(a, c, &a) ? overflowed : a;
    if (step.code == Code::max) return std::max(a, b);
    // NOLINTNEXTLINE(bugprone-signed-bitwise,hicpp-signed-bitwise): it rounds down.
    return step.code == Code::shift_right ? a >> b : divide_down(a, b);
  }

  Register add(const Atom& atom);
  Register apply(Code code, Register a, Register b, Register c);
  Register new_register(int level, std::int64_t value = 0);

  std::vector<std::string> names_;
  std::size_t given_count_;
  std::vector<std::vector<Step>> steps_{1};
  // By register. A constant's level is -1.
  std::vector<std::int64_t> initial_;
  std::vector<int> levels_;
  std::unordered_map<std::int64_t, Register> constants_;
  std::unordered_map<std::uint32_t, Register> variables_;
  std::unordered_map<std::string, Register> atoms_;
  std::map<std::array<Register, 4>, Register> results_;
};

}  // namespace plait::ir
