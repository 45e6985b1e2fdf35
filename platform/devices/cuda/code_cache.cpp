// A file's name is the hash of its key. It holds the hash of the code, and then the code, since the
// driver trusts what it loads.

#include "platform/devices/cuda/code_cache.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "platform/net/gcrypt.hpp"
#include "platform/os/cache_folder.hpp"
#include "platform/os/file.hpp"
#include "platform/os/read_file.hpp"

namespace plait::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_code_bytes = std::size_t{256} << 20U;
constexpr std::size_t hash_bytes = 32;

std::string hash_of(std::string_view text) { return hash_256(GCRY_MD_SHA256, text); }

bool is_private(const fs::path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0 && status.st_uid == ::geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

CodeCache::CodeCache() : folder_(make_cache_folder("cuda")) { start_gcrypt(); }

fs::path CodeCache::path_for(std::string_view key) const {
  const std::string hash = hash_of(key);
  return folder_ / fmt::format("{:02x}.cubin",
                               fmt::join(std::vector<unsigned char>(hash.begin(), hash.end()), ""));
}

std::optional<std::string> CodeCache::find(std::string_view key) const {
  if (!is_private(folder_)) return std::nullopt;
  try {
    const std::string content = read_file(path_for(key), most_code_bytes);
    std::string code = content.substr(std::min(hash_bytes, content.size()));
    return content.starts_with(hash_of(code)) ? std::optional(std::move(code)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void CodeCache::keep(std::string_view key, std::string_view code, std::string_view source) const {
  if (!is_private(folder_)) return;
  try {
    const std::string hash = hash_of(code);
    fs::path path = path_for(key);
    replace_file(path, {std::as_bytes(std::span(hash)), std::as_bytes(std::span(code))});
    write_text_file(path.replace_extension(".cu"), source);
    if (hash[0] == 0) drop_oldest();
  } catch (const std::exception&) {
    return;  // A full disk, say. The kernel is compiled again next time.
  }
}

void CodeCache::drop_oldest() const {
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (entry.path().extension() == ".cubin") files.emplace_back(entry.last_write_time(), entry);
  }
  std::ranges::sort(files, std::greater());
  for (std::size_t i = most_files; i < files.size(); ++i) {
    fs::remove(files[i].second);
    fs::remove(files[i].second.replace_extension(".cu"));
  }
}

}  // namespace plait::cuda
