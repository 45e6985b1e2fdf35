#include "bus/shelf.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {

void Labels::add(std::string_view name, const std::string& origin) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the {} \"{}\" needs a name of letters, digits, _ and -", kind_, name));
  }
  if (has(name)) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the {} \"{}\" is already there; replace it, or choose another name",
                            kind_, name));
  }
  labels_.push_back({std::string(name), origin, !origin.empty()});
}

std::size_t Labels::index_of(std::string_view name) const {
  if (const std::size_t index = find(name); index < labels_.size()) return index;
  std::vector<std::string_view> names;
  names.reserve(labels_.size());
  for (const Label& label : labels_) names.push_back(label.name);
  std::ranges::sort(names);
  throw Error(ErrorKind::invalid_argument, fmt::format("unknown {} \"{}\"; choose from {}", kind_,
                                                       name, fmt::join(names, ", ")));
}

std::size_t Labels::find(std::string_view name) const {
  const auto is_meant = [name](const Label& label) { return is_word(name, label.name); };
  return std::ranges::find_if(labels_, is_meant) - labels_.begin();
}

}  // namespace plait
