#include "apps/cli/bench/benched_calls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>

#include "apps/cli/failure.hpp"
#include "interfaces/host/text.hpp"

namespace plait {
namespace {

std::string own_name_of(const std::string& typed) {
  static const std::map<std::string, std::string_view> own_names{
      {"alltoall", "all_to_all"}, {"alltoallv", "all_to_all_v"}, {"sendrecv", ring_exchange_name}};
  constexpr std::string_view program_suffix = "_perf";
  std::string name = lower_case(trimmed(typed));
  if (name.ends_with(program_suffix)) name.resize(name.size() - program_suffix.size());
  const auto found = own_names.find(name);
  return found == own_names.end() ? name : std::string(found->second);
}

std::optional<Collective> collective_named(const std::string& name, const std::string& typed) {
  if (name == ring_exchange_name) return std::nullopt;
  if (name == BenchedCalls::hypercube_name) return Collective::all_gather;
  if (std::ranges::count(collective_names, name) == 0) {
    refuse(fmt::format("unknown collective \"{}\"; choose from {}, {}, {}", typed,
                       fmt::join(collective_names, ", "), ring_exchange_name,
                       BenchedCalls::hypercube_name));
  }
  return parse_collective(name);
}

std::vector<DataType> types_named(const std::string& name) {
  if (is_word(name, "half")) return {DataType::fp16};
  if (is_word(name, "float")) return {DataType::fp32};
  if (is_word(name, "double")) return {DataType::fp64};
  if (is_word(name, "f8e4m3") || is_word(name, "f8e5m2"))
    refuse(fmt::format("Plait has no 8-bit floats such as {}; -d uint8 moves as many bytes", name));
  std::vector<DataType> types;
  for (const TypeTraits& traits : type_traits) {
    if (is_word(name, "all") || is_word(name, traits.python_name)) types.push_back(traits.type);
  }
  if (types.empty()) types.push_back(parse_type(name));
  return types;
}

std::vector<Op> ops_named(const std::string& name) {
  if (is_word(name, "mulsum"))
    refuse("Plait has no operation mulsum; -o avg is also a sum with a factor");
  if (!is_word(name, "all")) return {parse_op(name)};
  std::vector<Op> ops(op_names.size());
  std::ranges::transform(op_names, ops.begin(), parse_op);
  return ops;
}

std::optional<int> root_named(const std::string& name) {
  if (is_word(name, "all") || is_word(name, "-1")) return std::nullopt;
  const std::string digits(trimmed(name));
  const char* const end = digits.data() + digits.size();
  int root = 0;
  const auto [rest, error] = std::from_chars(digits.data(), end, root);
  if (error != std::errc{} || rest != end || root < 0)
    refuse(fmt::format("the root \"{}\" is neither a rank nor all", name));
  return root;
}

}  // namespace

BenchedCalls::BenchedCalls(const BenchOptions& options)
    : title_(own_name_of(options.collective)),
      collective_(collective_named(title_, options.collective)),
      root_(root_named(options.root)) {
  const Workload work{collective_};
  if (!work.rooted()) root_ = 0;
  std::vector<Op> ops = ops_named(options.op);
  if (!work.reducing()) ops = {Op::sum};
  for (const DataType type : types_named(options.type)) {
    for (const Op op : ops) {
      if (!is_bitwise(op) || !is_float(type)) forms_.emplace_back(type, op);
    }
  }
  if (forms_.empty()) {
    refuse(fmt::format("the operation \"{}\" takes integers, not {}; choose a type with -d",
                       options.op, options.type));
  }
}

void BenchedCalls::check_ranks(int ranks) const {
  if (root_.value_or(0) >= ranks)
    refuse(fmt::format("the root {} is not among ranks 0 to {}", *root_, ranks - 1));
  if (is_hypercube() && (ranks == 1 || !std::has_single_bit(static_cast<unsigned>(ranks))))
    refuse(fmt::format("a hypercube has 2, 4, 8 or another power of two of ranks, not {}", ranks));
}

std::vector<Workload> BenchedCalls::workloads(int rank, int ranks) const {
  std::vector<Workload> all;
  for (const auto& [type, op] : forms_) {
    for (int root = root_.value_or(0); root <= root_.value_or(ranks - 1); ++root)
      all.push_back({collective_, type, op, root, rank, ranks});
  }
  return all;
}

}  // namespace plait
