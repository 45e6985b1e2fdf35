#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace plait::cuda {

/// Compiled kernels on disk, in `PLAIT_CACHE` or the user's cache folder. What lies there gets run,
/// so a folder that anybody else can write is not used. Trouble with it only costs a compilation.
class CodeCache {
 public:
  /// Beyond so many kernels, the oldest go.
  static constexpr std::size_t most_files = 8192;

  CodeCache();

  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
  /// The source goes beside it, for people to read.
  void keep(std::string_view key, std::string_view code, std::string_view source) const;

 private:
  [[nodiscard]] std::filesystem::path path_for(std::string_view key) const;
  void drop_oldest() const;

  /// Empty if there is none.
  std::filesystem::path folder_;
};

}  // namespace plait::cuda
