#include "components/collective_planner/algorithm_setting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorKind::invalid_argument,
              fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Other names that HCCL's users know.
std::string resolve_alias(const std::string& name) {
  if (name == "na" || name == "null") return "";
  if (name == "fullmesh") return "mesh";
  if (name == "nhr_v1") return "nhr";
  return name;
}

std::string parse_name(std::string_view text, const Algorithms& algorithms,
                       std::optional<Collective> collective) {
  const std::string name = resolve_alias(lower_case(text));
  if ((name.empty() && !text.empty()) || name == any_hierarchy) return name;
  std::set<std::string_view> valid;
  for (const auto& algorithm : algorithms) {
    if (collective && !algorithm->serves(*collective)) continue;
    if (answers_to(*algorithm, name)) return name;
    valid.insert({algorithm->name(), algorithm->family()});
  }
  refuse("there is no algorithm \"{}\"{}; choose from {}, or NA for automatic", text,
         collective ? fmt::format(" for {}", name_of(*collective)) : "", fmt::join(valid, ", "));
}

Wishes parse_wishes(std::string_view text, const Algorithms& algorithms,
                    std::optional<Collective> collective) {
  Wishes wishes;
  std::set<std::string> seen;
  const std::vector<std::string_view> items = split(text, ';');
  for (const std::string_view item : items) {
    const std::size_t colon = item.find(':');
    if (colon == std::string_view::npos) {
      if (items.size() > 1) refuse("\"{}\" lacks its level, as in level0:{}", item, item);
      wishes.levels.fill(parse_name(item, algorithms, collective));
      wishes.is_bare = true;
      continue;
    }
    const std::string level = lower_case(item.substr(0, colon));
    if (level != "level0" && level != "level1" && level != "level2" && level != "flat") {
      refuse("there is no level \"{}\"; choose from level0, level1, level2, flat",
             item.substr(0, colon));
    }
    if (!seen.insert(level).second) refuse("{} is given twice", level);
    const std::string name = parse_name(item.substr(colon + 1), algorithms, collective);
    if (level == "flat") {
      wishes.flat = name;
    } else {
      wishes.levels[level.back() - '0'] = name;
    }
  }
  if (wishes.flat && seen.size() > 1) refuse("flat means no levels, so it stands alone");
  if (wishes.flat == any_hierarchy) refuse("AHC is a hierarchy, so it cannot be flat");
  return wishes;
}

Collective parse_target(std::string_view text) {
  std::string wanted = lower_case(text);
  std::erase(wanted, '_');
  std::vector<std::string> valid;
  for (std::size_t i = 0; i < collective_names.size(); ++i) {
    const auto collective = static_cast<Collective>(i);
    if (even_form(collective) != collective) continue;
    std::erase(valid.emplace_back(collective_names[i]), '_');
    if (valid.back() == wanted) return collective;
  }
  refuse("there is no collective \"{}\"; choose from {}", text, fmt::join(valid, ", "));
}

}  // namespace

bool answers_to(const Algorithm& algorithm, std::string_view name) {
  return lower_case(algorithm.name()) == name || lower_case(algorithm.family()) == name;
}

AlgorithmSetting::AlgorithmSetting(std::string_view text, const Algorithms& algorithms) {
  const std::string bare = without_spaces(text);
  bool has_general = false;
  for (const std::string_view clause : split(bare, '/')) {
    const std::size_t equals = clause.find('=');
    if (equals == std::string_view::npos) {
      if (std::exchange(has_general, true))
        refuse("\"{}\" lacks its collective, as in allreduce={}", clause, clause);
      general_ = parse_wishes(clause, algorithms, std::nullopt);
      continue;
    }
    const Collective collective = parse_target(clause.substr(0, equals));
    const Collective served =
        collective == Collective::barrier ? Collective::all_reduce : collective;
    if (!particular_
             .emplace(collective, parse_wishes(clause.substr(equals + 1), algorithms, served))
             .second) {
      refuse("{} is given twice", clause.substr(0, equals));
    }
  }
}

void AlgorithmSetting::require_rank_order(const Algorithms& algorithms) const {
  for (const Collective collective :
       {Collective::all_reduce, Collective::reduce, Collective::reduce_scatter}) {
    const Wishes& wishes = wishes_for(collective);
    std::vector<std::string> names(wishes.levels.begin(), wishes.levels.end());
    names.push_back(wishes.flat.value_or(""));
    for (const std::string& name : names) {
      const auto keeps_order = [&](const auto& algorithm) {
        return answers_to(*algorithm, name) && algorithm->keeps_rank_order();
      };
      if (name.empty() || std::ranges::any_of(algorithms, keeps_order)) continue;
      refuse(
          "\"{}\" does not sum in rank order, which DETERMINISTIC=strict needs for {}; choose "
          "mesh, or NA for automatic",
          name, name_of(collective));
    }
  }
}

const Wishes& AlgorithmSetting::wishes_for(Collective collective) const {
  const auto found = particular_.find(even_form(collective));
  return found == particular_.end() ? general_ : found->second;
}

}  // namespace plait
