#include "interfaces/graph/operator.hpp"

#include "interfaces/graph/operators/operators.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/host/text.hpp"

namespace plait {
namespace {

template <class Named, class Name>
std::string names_in(const Named& all, Name name_of_one) {
  std::vector<std::string> names;
  std::ranges::transform(all, std::back_inserter(names), name_of_one);
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

template <class Value>
const Value& attribute_of(const ir::Invocation& call, std::string_view name) {
  const auto found = call.attributes.find(name);
  ir::require(found != call.attributes.end() && std::holds_alternative<Value>(found->second),
              "{} declares no attribute \"{}\" of that kind", call.callee->name, name);
  return std::get<Value>(found->second);
}

}  // namespace

Operators builtin_operators() {
  Operators all;
  for (const auto make : operators::all) all.push_back(std::make_shared<const Operator>(make()));
  return all;
}

std::shared_ptr<const Operator> operator_named(const Operators& operators, std::string_view name) {
  const auto found =
      std::ranges::find_if(operators, [&](const auto& one) { return is_word(name, one->name); });
  if (found == operators.end())
    ir::refuse(fmt::format("unknown operator \"{}\"; choose from {}", name,
                           names_in(operators, &Operator::name)));
  return *found;
}

std::string ir::describe_attribute(const Attribute& value) {
  if (const auto* size = std::get_if<Size>(&value)) return size->text();
  if (const auto* number = std::get_if<double>(&value)) return fmt::to_string(*number);
  return fmt::format("({})", fmt::join(std::get<Sizes>(value), ","));
}

ir::Invocation::Invocation(std::shared_ptr<const Operator> called, Attributes given)
    : callee(std::move(called)), attributes(std::move(given)) {
  using Parameter = Operator::Parameter;
  for (const auto& [name, value] : attributes) {
    if (std::ranges::count(callee->attributes, name, &Parameter::name) == 0)
      refuse(fmt::format("{} has no attribute \"{}\"; it has {}", callee->name, name,
                         names_in(callee->attributes, &Parameter::name)));
  }
  for (const Parameter& parameter : callee->attributes) {
    if (parameter.usual) attributes.try_emplace(parameter.name, *parameter.usual);
    require(attributes.contains(parameter.name), "{} needs the attribute \"{}\"", callee->name,
            parameter.name);
    Attribute& value = attributes[parameter.name];
    const Size* whole = std::get_if<Size>(&value);
    if (whole != nullptr && parameter.kind == Parameter::Kind::sizes) {
      value = Sizes{*whole};
    } else if (whole != nullptr && whole->is_constant() &&
               parameter.kind == Parameter::Kind::number) {
      value = static_cast<double>(whole->value());
    }
    constexpr std::array kinds{"an integer or a size", "a number", "a list of integers or sizes"};
    const auto kind = static_cast<std::size_t>(parameter.kind);
    require(value.index() == kind, "the attribute \"{}\" of {} must be {}", parameter.name,
            callee->name, kinds[kind]);
  }
}

double ir::Invocation::number(std::string_view name) const {
  return attribute_of<double>(*this, name);
}
const Size& ir::Invocation::size(std::string_view name) const {
  return attribute_of<Size>(*this, name);
}
const Sizes& ir::Invocation::sizes(std::string_view name) const {
  return attribute_of<Sizes>(*this, name);
}

std::int64_t ir::Invocation::axis(std::string_view name, std::size_t rank) const {
  const std::int64_t given = size(name).value();
  const auto axes = static_cast<std::int64_t>(rank);
  require(given >= -axes && given < axes, "a shape of {} axes has no axis {}", rank, given);
  return given < 0 ? given + axes : given;
}

Sizes ir::Invocation::all_sizes() const {
  Sizes all;
  for (const auto& [name, value] : attributes) {
    if (const Size* one = std::get_if<Size>(&value)) all.push_back(*one);
    if (const Sizes* some = std::get_if<Sizes>(&value))
      all.insert(all.end(), some->begin(), some->end());
  }
  return all;
}

}  // namespace plait
