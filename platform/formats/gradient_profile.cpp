#include "platform/formats/gradient_profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/shape.hpp"
#include "interfaces/graph/split.hpp"
#include "interfaces/host/text.hpp"
#include "platform/formats/json_document.hpp"
#include "platform/net/gcrypt.hpp"
#include "platform/os/file.hpp"
#include "platform/os/file_lock.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;
using ir::refuse;

/// A file with nothing in it has no entries.
std::string contents_of(const fs::path& file) {
  const std::vector<std::byte> bytes = read_up_to(open_file(file, "rbe"), most_profiles_bytes + 1);
  if (bytes.size() > most_profiles_bytes) {
    refuse(fmt::format("it is larger than the limit of {} bytes", most_profiles_bytes));
  }
  const std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return text.find_first_not_of(" \t\r\n") == std::string::npos ? "[]" : text;
}

/// Also one in a string.
double number_of(const JsonValue& value) {
  const std::string digits = value.trimmed_text();
  const char* const end = digits.data() + digits.size();
  double number = 0;
  const auto [rest, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc{} || rest != end || !std::isfinite(number)) {
    value.refuse(fmt::format("expected a number, but found {}", in_quotes(digits)));
  }
  return number;
}

std::uint64_t gradient_bytes_of(const JsonValue& value) {
  const double bytes = number_of(value);
  if (bytes < 0 || bytes > most_gradient_bytes || bytes != std::floor(bytes)) {
    value.refuse(fmt::format("a size is a whole number of bytes from 0 to {}, not {}",
                             most_gradient_bytes, bytes));
  }
  return static_cast<std::uint64_t>(bytes);
}

std::chrono::nanoseconds time_of(const JsonValue& value) {
  const double time_ns = number_of(value);
  if (time_ns < 0 || time_ns > most_gradient_time.count()) {
    value.refuse(fmt::format("a time is from 0 to {} ns after the previous gradient, not {}",
                             most_gradient_time.count(), time_ns));
  }
  return std::chrono::nanoseconds(std::llround(time_ns));
}

std::string hash_of(const JsonValue& entry) {
  const std::optional<JsonValue> hash = entry.find("modelhash");
  return hash ? hash->trimmed_text() : "";
}

std::optional<std::size_t> index_of(const JsonValue& entries, const std::string& hash) {
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (is_word(hash, hash_of(entries[index]))) return index;
  }
  return std::nullopt;
}

bool is_measured(const JsonValue& entry) {
  const auto is_five_zeros = [](const JsonValue& list) {
    if (list.size() != 5) return false;
    for (std::size_t index = 0; index < list.size(); ++index) {
      if (number_of(list[index]) != 0) return false;
    }
    return true;
  };
  const JsonValue model = entry.at("modelvalue");
  return !is_five_zeros(model.at("gradientSize")) && !is_five_zeros(model.at("gradientTime"));
}

Split winner_of(const JsonValue& list, std::size_t gradients) {
  Split indices;
  for (std::size_t index = 0; index < list.size(); ++index) {
    indices.push_back(static_cast<int>(list[index].whole_number(most_gradients)));
  }
  try {
    return split_by_indices(gradients, indices);
  } catch (const Error& error) {
    list.refuse(error.what());
  }
}

Profile profile_of(const JsonValue& entry) {
  const JsonValue model = entry.at("modelvalue");
  const JsonValue sizes = model.at("gradientSize");
  const JsonValue times = model.at("gradientTime");
  if (!is_measured(entry)) {
    model.refuse(
        "the profile is not measured yet: it has five zeros; run the model's tuning first");
  }
  if (sizes.size() != times.size()) {
    model.refuse(fmt::format(
        "the profile is ragged: gradientSize has a length of {}, and gradientTime of {}",
        sizes.size(), times.size()));
  }
  if (sizes.size() == 0) model.refuse("the profile is empty: it has no gradients");
  if (sizes.size() > most_gradients) {
    model.refuse(
        fmt::format("{} gradients are more than the limit of {}", sizes.size(), most_gradients));
  }
  Profile profile{hash_of(entry), {{.bytes = gradient_bytes_of(sizes[0])}}, std::nullopt};
  for (std::size_t index = 1; index < sizes.size(); ++index) {
    profile.gradients.push_back(
        {.bytes = gradient_bytes_of(sizes[index]), .time = time_of(times[index])});
  }
  if (const auto split = entry.find("split")) profile.winner = winner_of(*split, sizes.size());
  return profile;
}

std::string describe_entries(const JsonValue& entries) {
  constexpr std::size_t most_shown = 20;
  std::vector<std::string> lines;
  for (std::size_t index = 0; index < std::min(entries.size(), most_shown); ++index) {
    lines.push_back(fmt::format("{} ({})", index + 1, in_quotes(hash_of(entries[index]))));
  }
  if (entries.size() > most_shown) lines.emplace_back("...");
  return fmt::to_string(fmt::join(lines, ", "));
}

std::size_t choose_entry(const JsonValue& entries, const std::string& choice) {
  if (entries.size() == 0) refuse("it is empty: it holds no profile");
  if (!choice.empty()) {
    if (const auto index = index_of(entries, choice)) return *index;
    const std::uint32_t number = parse_whole_number(choice).value_or(0);
    if (number >= 1 && number <= entries.size()) return number - 1;
    refuse(fmt::format("it has no model {}; there are: {}", in_quotes(choice),
                       describe_entries(entries)));
  }
  std::vector<std::size_t> measured;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (is_measured(entries[index])) measured.push_back(index);
  }
  if (measured.size() > 1) {
    refuse("it holds several models; choose one with --model: " + describe_entries(entries));
  }
  return measured.empty() ? 0 : measured[0];
}

/// How the object spells this key, if it has it.
std::string key_in(const nlohmann::ordered_json& object, const std::string& key) {
  for (const auto& item : object.items()) {
    if (is_word(item.key(), key)) return item.key();
  }
  return key;
}

std::string with_profile(const std::string& text, std::span<const Gradient> gradients,
                         const std::optional<Split>& winner) {
  const std::string hash = model_hash(gradients);
  const JsonDocument document(text);
  const JsonValue old = document.root();
  const std::optional<std::size_t> index = index_of(old, hash);
  bool has_profiles = old.size() == 0;
  for (std::size_t i = 0; i < old.size(); ++i)
    has_profiles = has_profiles || old[i].find("modelhash") || old[i].find("modelvalue");
  if (!has_profiles) refuse("it holds something other than profiles; choose another folder");
  auto entries = nlohmann::ordered_json::parse(text);
  auto& entry = entries[index.value_or(entries.size())];
  entry[key_in(entry, "modelhash")] = hash;
  auto& model = entry[key_in(entry, "modelvalue")];
  if (!model.is_object()) model = nullptr;

  std::vector<std::int64_t> times_ns{0};
  for (const Gradient& gradient : gradients.subspan(1)) times_ns.push_back(gradient.time.count());
  model[key_in(model, "gradientSize")] = sizes_of(gradients);
  model[key_in(model, "gradientTime")] = times_ns;
  entry.erase(key_in(entry, "split"));
  if (winner) entry["split"] = split_by_indices(gradients.size(), *winner);
  return entries.dump(2) + '\n';
}

/// Replaces the folder's file by what `edit` makes of its text.
void update_profiles(const fs::path& folder, std::span<const Gradient> gradients,
                     const auto& edit) {
  const fs::path file = folder / profiles_name;
  naming_file("write", file, [&] {
    check_gradients(gradients);
    fs::create_directories(folder);
    const FileLock lock(file);
    const std::string text = edit(contents_of(file));
    if (text.size() > most_profiles_bytes) {
      refuse(fmt::format("it would outgrow the limit of {} bytes", most_profiles_bytes));
    }
    replace_file(file, {std::as_bytes(std::span(text))});
  });
}

}  // namespace

std::string model_hash(std::span<const Gradient> gradients) {
  std::string text;
  for (const Gradient& gradient : gradients) {
    text += fmt::format("{} {}\n", name_of(gradient.type), gradient.bytes);
  }
  return "model-" + to_hex(hash_256(GCRY_MD_BLAKE2B_256, text)).substr(0, 16);
}

void check_gradients(std::span<const Gradient> gradients) {
  if (gradients.empty() || gradients.size() > most_gradients) {
    refuse(
        fmt::format("a profile has 1 to {} gradients, not {}", most_gradients, gradients.size()));
  }
  for (std::size_t index = 0; index < gradients.size(); ++index) {
    const auto [type, bytes, time] = gradients[index];
    if (!is_valid(type)) refuse(fmt::format("gradient {} has an unknown type", index));
    if (bytes > most_gradient_bytes) {
      refuse(fmt::format("gradient {} has {} bytes; the limit is {}", index, bytes,
                         most_gradient_bytes));
    }
    if (index > 0 && (time.count() < 0 || time > most_gradient_time)) {
      refuse(fmt::format("gradient {} comes {} ns after the one before; that must be 0 to {}",
                         index, time.count(), most_gradient_time.count()));
    }
  }
}

Profile read_profile(const fs::path& file, const std::string& choice) {
  return naming_file("read", file, [&] {
    const JsonDocument document(contents_of(file));
    const JsonValue entries = document.root();
    return profile_of(entries[choose_entry(entries, choice)]);
  });
}

std::optional<Profile> find_profile(const fs::path& folder, std::span<const Gradient> gradients) {
  const fs::path file = folder / profiles_name;
  return naming_file("read", file, [&]() -> std::optional<Profile> {
    if (fs::is_regular_file(folder))
      throw Error(ErrorKind::invalid_argument,
                  "the tuning folder is a file; name the folder that holds it");
    if (folder.empty() || !fs::exists(file)) return std::nullopt;
    const JsonDocument document(contents_of(file));
    const std::optional<std::size_t> index = index_of(document.root(), model_hash(gradients));
    if (!index) return std::nullopt;
    const JsonValue entry = document.root()[*index];
    if (!is_measured(entry)) return std::nullopt;
    Profile profile = profile_of(entry);
    if (sizes_of(profile.gradients) != sizes_of(gradients)) {
      entry.refuse("it has this model's hash, but other sizes; tune the model again");
    }
    return profile;
  });
}

std::optional<Split> stored_split(const fs::path& folder, std::span<const Gradient> gradients) {
  const std::optional<Profile> profile = find_profile(folder, gradients);
  return profile ? profile->winner : std::nullopt;
}

void write_profile(const fs::path& folder, std::span<const Gradient> gradients,
                   const std::optional<Split>& winner) {
  update_profiles(folder, gradients,
                  [&](const std::string& text) { return with_profile(text, gradients, winner); });
}

void write_profile_unless_tuned(const fs::path& folder, std::span<const Gradient> gradients) {
  update_profiles(folder, gradients, [&](const std::string& text) {
    const JsonDocument document(text);
    const std::optional<std::size_t> index = index_of(document.root(), model_hash(gradients));
    if (index && document.root()[*index].find("split")) return text;
    return with_profile(text, gradients, std::nullopt);
  });
}

}  // namespace plait
