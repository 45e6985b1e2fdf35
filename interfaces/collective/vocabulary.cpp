#include "interfaces/collective/vocabulary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <span>

#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

static_assert(std::ranges::all_of(type_traits,
                                  [](const TypeTraits& row) {
                                    return &traits_of(row.type) == &row;
                                  }),
              "the rows of type_traits must be in the order of DataType");
static_assert(std::ranges::all_of(type_traits,
                                  [](const TypeTraits& row) {
                                    return std::has_single_bit(size_of(row.type)) &&
                                           size_of(row.type) <= sizeof(std::uint64_t);
                                  }),
              "plans cut buffers at multiples of 8 bytes, so an element has 1, 2, 4 or 8");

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
  switch (collective) {
    case Collective::split:
      return "split";
    case Collective::dispatch:
      return "dispatch";
    case Collective::combine:
      return "combine";
    default:
      return name_in(collective_names, collective);
  }
}
std::string_view name_of(DataType type) { return traits_of(type).name; }
std::string_view name_of(Op op) { return name_in(op_names, op); }

Collective parse_collective(std::string_view name) {
  return parse<Collective>(collective_names, "collective", name);
}
DataType parse_type(std::string_view name) { return parse<DataType>(type_names, "type", name); }
Op parse_op(std::string_view name) { return parse<Op>(op_names, "operation", name); }

void refuse_two_devices(DeviceId one, DeviceId other) {
  throw Error(ErrorKind::invalid_argument,
              fmt::format("the buffers of one call are on the devices {} and {}; copy one of them "
                          "through the host",
                          static_cast<int>(one), static_cast<int>(other)));
}

}  // namespace plait
