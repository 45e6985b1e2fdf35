#include "interfaces/collective/vocabulary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

using Names = std::span<const std::string_view>;

template <class Enum>
std::string_view name_in(Names names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

template <class Enum>
Enum parse(Names names, std::string_view what, std::string_view name) {
  const auto found = std::ranges::find(names, lower_case(trimmed(name)));
  if (found == names.end()) {
    throw Error(ErrorKind::invalid_argument, fmt::format("unknown {} \"{}\"; choose from {}", what,
                                                         name, fmt::join(names, ", ")));
  }
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view name_of(Collective collective) {
  return collective == Collective::split ? "split" : name_in(collective_names, collective);
}
std::string_view name_of(DataType type) { return name_in(type_names, type); }
std::string_view name_of(Op op) { return name_in(op_names, op); }

Collective parse_collective(std::string_view name) {
  return parse<Collective>(collective_names, "collective", name);
}
DataType parse_type(std::string_view name) { return parse<DataType>(type_names, "type", name); }
Op parse_op(std::string_view name) { return parse<Op>(op_names, "operation", name); }

}  // namespace plait
