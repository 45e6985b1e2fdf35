#pragma once

// A profile holds one model's gradient sizes and times; docs/tuning.md has the format. A tuning
// folder keeps those of any number of models in one file. Errors name the file and the place in it.

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plait/tuning.hpp"

namespace plait {

inline constexpr const char* profiles_name = "gradient_fusion.json";

inline constexpr std::size_t most_profiles_bytes = std::size_t{64} << 20U;
inline constexpr std::size_t most_gradients = std::size_t{1} << 16U;
inline constexpr std::uint64_t most_gradient_bytes = std::uint64_t{1} << 40U;
inline constexpr std::chrono::nanoseconds most_gradient_time = std::chrono::hours(24);

struct Profile {
  std::string hash;
  /// Never none. The file has no types, so they are all fp32.
  std::vector<Gradient> gradients;
  /// Of timed candidates.
  std::optional<Split> winner;
};

/// Covers the types and sizes in order, and is the same on every platform. It starts with a word,
/// so that no spreadsheet takes it for a number.
std::string model_hash(std::span<const Gradient> gradients);

/// Refuses gradients that no profile can hold.
void check_gradients(std::span<const Gradient> gradients);

/// The entry of a file that `choice` names, by its hash or its number from 1; if that is empty, the
/// only measured one. Refuses one that is empty, unmeasured or ragged.
Profile read_profile(const std::filesystem::path& file, const std::string& choice = {});

/// The folder's profile of this model, if it has a measured one.
std::optional<Profile> find_profile(const std::filesystem::path& folder,
                                    std::span<const Gradient> gradients);

/// That profile's winner.
std::optional<Split> stored_split(const std::filesystem::path& folder,
                                  std::span<const Gradient> gradients);

/// Replaces this model's measurements and winner, and keeps all else in the file. It is atomic, and
/// writers take turns. Makes the folder if it is missing.
void write_profile(const std::filesystem::path& folder, std::span<const Gradient> gradients,
                   const std::optional<Split>& winner = {});

/// The same without a winner, but an entry that has one stays as it is.
void write_profile_unless_tuned(const std::filesystem::path& folder,
                                std::span<const Gradient> gradients);

}  // namespace plait
