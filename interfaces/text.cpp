#include "interfaces/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace plait {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string without_spaces(std::string_view text) {
  std::string bare(text);
  std::erase_if(bare,
                [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); });
  return bare;
}

std::string to_hex(std::string_view bytes) {
  const std::span octets(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(octets, ""));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string describe_ranks(std::span<const int> ranks) {
  constexpr std::size_t most_runs = 16;
  std::vector<std::string> runs;
  for (std::size_t first = 0; first < ranks.size();) {
    if (runs.size() == most_runs) {
      runs.push_back(fmt::format("and {} more", ranks.size() - first));
      break;
    }
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(last == first ? fmt::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
    first = last + 1;
  }
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", fmt::join(runs, ", "));
}

}  // namespace plait
