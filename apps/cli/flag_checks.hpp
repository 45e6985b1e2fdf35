#pragma once

// What the flags of several commands share.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <limits>
#include <string>
#include <vector>

#include "interfaces/host/text.hpp"

namespace plait {

inline constexpr const char* json_help = "Print one JSON object and nothing else";

/// Accepts decimal numbers only: CLI11 alone would read "010" as 8.
inline CLI::Validator whole_number(int least, int most = std::numeric_limits<int>::max()) {
  const auto check = [least, most](std::string& text) -> std::string {
    int value = 0;
    const std::string digits(trimmed(text));
    const char* const end = digits.data() + digits.size();
    const auto [rest, error] = std::from_chars(digits.data(), end, value);
    if (error != std::errc{} || rest != end || value < least || value > most) {
      return fmt::format("\"{}\" is not a whole number from {} to {}", text, least, most);
    }
    text = std::to_string(value);
    return {};
  };
  return {check, ""};
}

/// Turns any spelling of one of these words into the word.
inline CLI::Validator one_of(const std::vector<std::string>& words) {
  return CLI::IsMember(words, [](const std::string& text) { return lower_case(trimmed(text)); });
}

/// An unset shell variable must not pass for an option that was left out.
inline std::string refuse_empty(const std::string& text) {
  return text.empty() ? "the value is empty" : "";
}

}  // namespace plait
