#include "platform/os/file_uses.hpp"

#include <fmt/format.h>

#include "platform/os/file.hpp"
#include "platform/os/file_place.hpp"

namespace plait {

void FileUses::reads(const std::string& role, const std::filesystem::path& path) {
  // It is for whoever reads the file to say why that fails.
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  add({status.st_dev, status.st_ino, ""}, {fmt::format("{} \"{}\"", role, path.string())});
}

void FileUses::writes(const std::string& role, const std::filesystem::path& path) {
  Use use{.description = fmt::format("{} \"{}\"", role, path.string()), .is_output = true};
  const auto identity = naming_file("write", path, [&]() -> std::optional<Identity> {
    const FilePlace place = place_of(path);
    use.is_stream = place.descriptor.has_value();
    if (const auto status = status_at(path)) {
      if (!S_ISREG(status->st_mode)) return std::nullopt;
      return Identity{status->st_dev, status->st_ino, ""};
    }
    // "new/../old" exists once the command has made the folder.
    const std::filesystem::path full = weakly_canonical(absolute(place.path));
    for (std::filesystem::path known = full;; known = known.parent_path()) {
      if (const auto status = status_at(known))
        return Identity{status->st_dev, status->st_ino,
                        known == full ? "" : full.lexically_relative(known)};
    }
  });
  if (identity) add(*identity, use);
}

void FileUses::add(const Identity& file, const Use& use) {
  const auto [entry, is_new] = uses_.try_emplace(file, use);
  const Use& other = entry->second;
  if (is_new || (!use.is_output && !other.is_output) || (use.is_stream && other.is_stream)) return;
  if (use.is_output && other.is_output) {
    throw Error(
        ErrorKind::invalid_argument,
        fmt::format("two outputs would be written to one file: {} and {}; give each its own",
                    other.description, use.description));
  }
  const auto [output, input] = use.is_output ? std::tie(use, other) : std::tie(other, use);
  throw Error(ErrorKind::invalid_argument,
              fmt::format("{} would overwrite {}; give the output another name", output.description,
                          input.description));
}

}  // namespace plait
