#include "interfaces/graph/formulas.hpp"

#include <bit>

#include "interfaces/graph/require.hpp"

namespace plait::ir {

Formulas::Formulas(std::span<const std::string> names, std::span<const std::uint32_t> given)
    : names_(names.begin(), names.end()), given_count_(names.size() + given.size()) {
  while (initial_.size() < names_.size()) new_register(0);
  for (const std::uint32_t variable : given) variables_[variable] = new_register(0);
}

void Formulas::refuse_overflow() { refuse("a size or an index overflows 64 bits"); }

Formulas::Register Formulas::new_register(int level, std::int64_t value) {
  initial_.push_back(value);
  levels_.push_back(level);
  return initial_.size() - 1;
}

Formulas::Variable Formulas::declare(std::uint32_t variable) {
  const auto level = static_cast<std::uint32_t>(steps_.size());
  steps_.emplace_back();
  return {variables_[variable] = new_register(static_cast<int>(level)), level};
}

Formulas::Register Formulas::constant(std::int64_t number) {
  const auto [entry, is_new] = constants_.try_emplace(number);
  if (is_new) entry->second = new_register(-1, number);
  return entry->second;
}

std::optional<std::int64_t> Formulas::known(Register place) const {
  return levels_[place] < 0 ? std::optional(initial_[place]) : std::nullopt;
}

Formulas::Register Formulas::apply(Code code, Register a, Register b, Register c) {
  Step step{code, 0, a, b, c};
  const int level = std::max({levels_[a], levels_[b], levels_[c]});
  if (level < 0) return constant(checked(run(step, initial_.data())));
  if (code == Code::multiply_add) {
    if (known(a) == 0 || known(b) == 0) return c;
    if (known(c) == 0 && known(a) == 1) return b;
    if (known(c) == 0 && known(b) == 1) return a;
  }
  if ((code == Code::min || code == Code::max) && a == b) return a;
  const auto [entry, is_new] = results_.try_emplace({static_cast<Register>(code), a, b, c});
  if (is_new) {
    entry->second = step.result = new_register(level);
    steps_[level].push_back(step);
  }
  return entry->second;
}

Formulas::Register Formulas::quotient(Register a, Register b) {
  const auto divisor = static_cast<std::uint64_t>(std::max<std::int64_t>(known(b).value_or(0), 0));
  if (!std::has_single_bit(divisor)) return apply(Code::quotient, a, b, b);
  const Register bits = constant(std::countr_zero(divisor));
  return apply(Code::shift_right, a, bits, bits);
}

Formulas::Register Formulas::round_up(Register a, std::int64_t to) {
  return multiply(quotient(sum(a, constant(to - 1)), constant(to)), constant(to));
}

Formulas::Register Formulas::add(const Atom& atom) {
  if (atom.is_variable()) {
    const auto found = variables_.find(atom.variable);
    require(found != variables_.end(), "{} is used outside its loop", atom.text);
    return found->second;
  }
  if (atom.kind == Atom::Kind::name) {
    const auto found = std::ranges::lower_bound(names_, atom.text);
    require(found != names_.end() && *found == atom.text, "the size \"{}\" has no value",
            atom.text);
    return found - names_.begin();
  }
  if (const auto found = atoms_.find(atom.text); found != atoms_.end()) return found->second;
  const Register a = add(atom.left);
  const Register b = add(atom.right);
  return atoms_[atom.text] = atom.kind == Atom::Kind::quotient ? quotient(a, b)
                             : atom.kind == Atom::Kind::min    ? min(a, b)
                                                               : max(a, b);
}

Formulas::Register Formulas::add(const Size& size) {
  Register total = constant(detail::SizeParts::constant_of(size));
  for (const detail::SizeTerm& term : detail::SizeParts::terms_of(size)) {
    // Variables sort first, and so are multiplied in last.
    Register product = constant(term.coefficient);
    for (std::size_t i = term.atoms.size(); i-- > 1;)
      product = multiply(product, add(*term.atoms[i]));
    total = multiply_add(product, add(*term.atoms[0]), total);
  }
  return total;
}

void Formulas::finish() {
  names_ = decltype(names_)();
  constants_ = decltype(constants_)();
  variables_ = decltype(variables_)();
  atoms_ = decltype(atoms_)();
  results_.clear();
}

std::size_t Formulas::digest() const {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(initial_.data()), std::span(initial_).size_bytes()});
}

void Formulas::begin(std::span<const std::int64_t> sizes, std::int64_t* registers) const {
  std::ranges::copy(initial_, registers);
  std::ranges::copy(sizes.first(given_count_), registers);
  for (const Step& step : steps_[0]) registers[step.result] = checked(run(step, registers));
}

}  // namespace plait::ir
