#include "platform/file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>

#include "platform/system_error.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

void write_all(const File& file, std::initializer_list<std::span<const std::byte>> parts) {
  for (const auto part : parts) {
    check_errno(part.empty() ||
                std::fwrite(part.data(), 1, part.size(), file.get()) == part.size());
  }
  check_errno(std::fflush(file.get()) == 0);
}

}  // namespace

File open_file(const fs::path& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode));
  check_errno(file != nullptr);
  return file;
}

std::vector<std::byte> read_up_to(const File& file, std::size_t count) {
  // One step reads a regular file. A pipe has no size, so the steps double.
  struct stat status {};
  check_errno(fstat(fileno(file.get()), &status) == 0);
  const std::size_t first_step = std::max<std::size_t>(status.st_size, 1 << 16);

  std::vector<std::byte> bytes;
  std::size_t filled = 0;
  while (filled == bytes.size() && filled < count) {
    bytes.resize(std::min(count, std::max(first_step, 2 * filled)));
    filled += std::fread(&bytes[filled], 1, bytes.size() - filled, file.get());
  }
  check_errno(std::ferror(file.get()) == 0);
  bytes.resize(filled);
  return bytes;
}

void replace_file(const fs::path& path, std::initializer_list<std::span<const std::byte>> parts) {
  const fs::file_status old = fs::status(path);
  const bool exists = fs::exists(old);
  if (exists && !fs::is_regular_file(old)) return write_all(open_file(path, "wbe"), parts);

  // Renaming would succeed over a read-only file too.
  check_errno(!exists || access(path.c_str(), W_OK) == 0);
  const fs::path target = exists ? fs::canonical(path) : path;
  const fs::path draft =
      target.parent_path() / fmt::format(".plait-{:08x}", std::random_device{}());
  const File file = open_file(draft, "wbxe");
  try {
    if (exists) fs::permissions(draft, old.permissions());
    write_all(file, parts);
    check_errno(fsync(fileno(file.get())) == 0);
    fs::rename(draft, target);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace plait
