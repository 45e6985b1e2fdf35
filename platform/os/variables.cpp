#include "platform/os/variables.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>

#include "interfaces/host/text.hpp"
#include "plait/error.hpp"

namespace plait {
namespace {

template <class Number>
std::optional<Number> parse(const std::string& name, Number least, Number most,
                            std::string_view what) {
  const std::optional<std::string> text = variable(name);
  if (!text) return std::nullopt;
  Number value{};
  const char* end = text->data() + text->size();
  const auto [rest, error] = std::from_chars(text->data(), end, value);
  if (error == std::errc() && rest == end && value >= least && value <= most) return value;
  throw Error(ErrorKind::invalid_argument,
              fmt::format("{} is \"{}\"; give {} from {} to {}", name, *text, what, least, most));
}

}  // namespace

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  const std::string_view text = trimmed(value != nullptr ? value : "");
  if (text.empty()) return std::nullopt;
  return std::string(text);
}

std::optional<double> number_variable(const std::string& name, double least, double most) {
  return parse(name, least, most, "a number");
}

std::optional<int> whole_variable(const std::string& name, int least, int most) {
  return parse(name, least, most, "a whole number");
}

}  // namespace plait
