#include "platform/devices/cuda/printing/code.hpp"

#include <bit>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::cuda {
namespace {

using detail::SizeParts;

std::string whole_literal(std::int64_t number) {
  return number == INT64_MIN ? "overflowed" : fmt::format("{}LL", number);
}

/// Whether it comes from data or has huge numbers. Any other is bounded by what fits in memory.
bool may_overflow(const Size& size) {
  const auto is_huge = [](std::int64_t number, unsigned bits) {
    return number > (std::int64_t{1} << bits) || number < -(std::int64_t{1} << bits);
  };
  if (size.is_constant()) return false;
  if (is_huge(SizeParts::constant_of(size), 48)) return true;
  return std::ranges::any_of(SizeParts::terms_of(size), [&](const detail::SizeTerm& term) {
    return is_huge(term.coefficient, 31) || std::ranges::any_of(term.atoms, [](const auto& atom) {
             return atom->kind == ir::Atom::Kind::element || may_overflow(atom->left) ||
                    may_overflow(atom->right);
           });
  });
}

}  // namespace

void refuse_at(const ir::Graph& graph, const FaultSite& site,
               std::span<const std::int64_t> values) {
  switch (site.kind) {
    case FaultSite::Kind::window: {
      const auto rank = std::ssize(graph.storage_of(site.tensor).shape);
      const auto part = [&](std::ptrdiff_t which) {
        return Shape(values.begin() + (which * rank), values.begin() + ((which + 1) * rank));
      };
      ir::refuse_window(graph, *site.operation, site.tensor, part(0), part(1), part(2));
    }
    case FaultSite::Kind::root:
      ir::refuse_beyond_batch(graph, *site.operation, site.tensor);
    case FaultSite::Kind::check:
      ir::refuse_check(*site.operation, values[0], values[1]);
    case FaultSite::Kind::index:
    case FaultSite::Kind::count:
      ir::refuse_overreach(graph, *site.operation,
                           {values[0], values[1], values[2], site.kind == FaultSite::Kind::count});
    default:
      ir::refuse("a size or an index overflows 64 bits");
  }
}

void Code::open(std::string_view head) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  scopes_.emplace_back();
}

void Code::open_apart(std::string_view head) {
  open(head);
  scopes_.back().is_apart = true;
}

void Code::close(std::string_view tail) {
  scopes_.pop_back();
  line("}}{}", tail);
}

std::string Code::fresh_name(std::string_view stem) {
  return fmt::format("{}{}", stem, counters_[std::string(stem)]++);
}

std::string Code::variable(std::uint32_t number) {
  std::string& name = variables_[number];
  if (name.empty()) name = fresh_name("index");
  return name;
}

const std::string* Code::find(const std::string& key) const {
  for (std::size_t depth = scopes_.size(); depth-- > 0;) {
    const Scope& scope = scopes_[depth];
    if (const auto found = scope.values.find(key); found != scope.values.end())
      return &found->second;
    if (scope.is_apart) break;
  }
  return nullptr;
}

std::string Code::define(const std::string& key, const std::string& expression) {
  const std::string name = fresh_name("n");
  line("const Index {} = {};", name, expression);
  return scopes_.back().values[key] = name;
}

std::string Code::atom(const ir::Atom& atom) {
  if (atom.is_variable()) return variable(atom.variable);
  if (atom.kind == ir::Atom::Kind::name) {
    ir::require(names_.contains(atom.text), "the size \"{}\" has no value", atom.text);
    return names_[atom.text];
  }
  if (const std::string* known = find(atom.text)) return *known;
  const std::string a = unchecked(atom.left);
  const std::string b = unchecked(atom.right);
  const bool is_checked = may_overflow(atom.left) || may_overflow(atom.right);
  const bool divides = atom.kind == ir::Atom::Kind::quotient;
  const auto divisor = static_cast<std::uint64_t>(
      atom.right.is_constant() ? std::max<std::int64_t>(atom.right.value(), 0) : 0);
  if (divides && !is_checked && std::has_single_bit(divisor))
    return define(atom.text, fmt::format("{} >> {}", a, std::countr_zero(divisor)));
  const char* function = atom.kind == ir::Atom::Kind::min ? "op::min"
                         : divides    ? (is_checked ? "checked_quotient" : "op::floor_divide")
                         : is_checked ? "checked_max"
                                      : "op::max";
  return define(atom.text, fmt::format("{}({}, {})", function, a, b));
}

std::string Code::unchecked(const Size& size) {
  if (size.is_constant()) return whole_literal(size.value());
  const std::span terms = SizeParts::terms_of(size);
  const std::int64_t constant = SizeParts::constant_of(size);
  if (constant == 0 && terms.size() == 1 && terms[0].coefficient == 1 && terms[0].atoms.size() == 1)
    return atom(*terms[0].atoms[0]);
  const bool is_checked = may_overflow(size);
  const auto join = [&](const std::string& a, char sign, const std::string& b) {
    if (a.empty()) return b;
    return is_checked ? fmt::format("checked_{}({}, {})", sign == '+' ? "sum" : "product", a, b)
                      : fmt::format("{} {} {}", a, sign, b);
  };
  std::string sum = constant == 0 ? "" : whole_literal(constant);
  for (const detail::SizeTerm& term : terms) {
    std::string product = term.coefficient == 1 ? "" : whole_literal(term.coefficient);
    for (const auto& factor : term.atoms) product = join(product, '*', atom(*factor));
    sum = join(sum, '+', product);
  }
  const std::string* known = find("= " + sum);
  return known != nullptr ? *known : define("= " + sum, sum);
}

std::string Code::size(const Size& size) {
  std::string name = unchecked(size);
  if (may_overflow(size) && find("checked " + name) == nullptr) {
    fail_if(name + " == overflowed", {FaultSite::Kind::overflow});
    scopes_.back().values["checked " + name] = name;
  }
  return name;
}

std::string Code::report(FaultSite site, const std::vector<std::string>& values) {
  sites_.push_back(site);
  return fmt::format("report(given.faults, given.program, {}{}{});", sites_.size() - 1,
                     values.empty() ? "" : ", ", fmt::join(values, ", "));
}

void Code::fail_if(std::string_view condition, FaultSite site,
                   const std::vector<std::string>& values) {
  if (find(fmt::format("never {}", condition)) != nullptr) return;
  open(fmt::format("if ({})", condition));
  line("if (threadIdx.x == 0) {}", report(site, values));
  line("return await_copies();");
  close();
  scopes_.back().values[fmt::format("never {}", condition)];
}

std::string literal(Number number, DataType type) {
  if (type == DataType::fp64)
    return fmt::format("__longlong_as_double({})",
                       whole_literal(std::bit_cast<std::int64_t>(number.real)));
  if (!is_float(type)) return fmt::format("{}({})", name_of(type), whole_literal(number.whole));
  return fmt::format("__uint_as_float({:#x}U)",
                     std::bit_cast<std::uint32_t>(static_cast<float>(number.real)));
}

std::string all_of(const std::vector<std::string>& conditions) {
  return conditions.empty() ? "true" : fmt::format("{}", fmt::join(conditions, " && "));
}

}  // namespace plait::cuda
