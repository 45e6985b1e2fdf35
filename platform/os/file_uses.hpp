#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <tuple>

namespace plait {

/// The files that a command will read and write, by identity and not by name. Adding one throws an
/// `invalid_argument` error if an input would be overwritten, or two outputs would share a file.
/// Pipes and devices do not count. A `role`, such as "the graph", is for that error.
class FileUses {
 public:
  void reads(const std::string& role, const std::filesystem::path& path);
  void writes(const std::string& role, const std::filesystem::path& path);

 private:
  /// The device and inode of the file, or else of the nearest folder that exists and the way from
  /// there.
  using Identity = std::tuple<dev_t, ino_t, std::filesystem::path>;

  struct Use {
    std::string description;
    bool is_output = false;
    /// Outputs that go through descriptors follow each other.
    bool is_stream = false;
  };

  void add(const Identity& file, const Use& use);

  std::map<Identity, Use> uses_;
};

}  // namespace plait
