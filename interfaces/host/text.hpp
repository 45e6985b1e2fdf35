#pragma once

// For reading settings as people type them.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

std::string lower_case(std::string_view text);
std::string without_spaces(std::string_view text);
/// Without the white space around it.
std::string_view trimmed(std::string_view text);
/// Whether `text` is the fixed `word`, in any letter case and with any white space around it.
bool is_word(std::string_view text, std::string_view word);
std::string to_hex(std::string_view bytes);

/// The pieces that are not empty.
std::vector<std::string_view> split(std::string_view text, char separator);

/// As in `rank 3` or `ranks 0-2, 5`; `ranks` ascend. A long list is cut short.
std::string describe_ranks(std::span<const int> ranks);

}  // namespace plait
