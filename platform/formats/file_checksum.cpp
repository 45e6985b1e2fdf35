#include "platform/formats/file_checksum.hpp"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <optional>
#include <thread>
#include <vector>

#include "platform/net/gcrypt.hpp"
#include "platform/os/cache_folder.hpp"
#include "platform/os/file.hpp"
#include "platform/os/read_file.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

/// Longer than a tick of the clock by which the kernel stamps files.
constexpr std::chrono::milliseconds stamp_tick{20};

/// What changes whenever a file's content does.
class FileIdentity {
 public:
  explicit FileIdentity(int file) {
    check_errno(::fstat(file, &status_) == 0 && ::fstatfs(file, &system_) == 0);
  }

  /// A small file is read as quickly as a note. On tmpfs, a write to a mapping may leave no trace.
  [[nodiscard]] bool deserves_note() const {
    return status_.st_size >= (16 << 20) && system_.f_type != TMPFS_MAGIC;
  }

  /// Whether another write would get a later stamp. Some file systems keep only even seconds.
  [[nodiscard]] bool is_settled() const {
    using namespace std::chrono;
    const nanoseconds changed =
        seconds(status_.st_ctim.tv_sec) + nanoseconds(status_.st_ctim.tv_nsec);
    return system_clock::now().time_since_epoch() - changed >=
           stamp_tick + seconds(status_.st_ctim.tv_nsec == 0 ? 2 : 0);
  }

  [[nodiscard]] std::string text() const {
    return fmt::format("device {} inode {} bytes {} modified {}.{:09} changed {}.{:09} crc32 ",
                       status_.st_dev, status_.st_ino, status_.st_size, status_.st_mtim.tv_sec,
                       status_.st_mtim.tv_nsec, status_.st_ctim.tv_sec, status_.st_ctim.tv_nsec);
  }

  [[nodiscard]] std::optional<std::uint32_t> noted_checksum() const {
    try {
      const std::string note = read_file(note_path(), 1024);
      const std::string start = text();
      std::uint32_t checksum = 0;
      if (note.starts_with(start) &&
          std::from_chars(&note[start.size()], &note[note.size()], checksum).ec == std::errc())
        return checksum;
    } catch (const Error&) {
      // There is none.
    }
    return std::nullopt;
  }

  void note(std::uint32_t checksum) const {
    try {
      write_text_file(note_path(), fmt::format("{}{}\n", text(), checksum));
    } catch (const Error&) {
      // Without a cache folder, the file is read each time.
    }
  }

 private:
  [[nodiscard]] std::filesystem::path note_path() const {
    // Files share a few names, so the folder stays small.
    constexpr std::size_t most_notes = 4093;
    const std::filesystem::path folder = make_cache_folder("checksums");
    if (folder.empty()) throw Error(ErrorKind::system, "there is no cache folder");
    return folder / std::to_string((status_.st_ino + (31 * status_.st_dev)) % most_notes);
  }

  struct stat status_ {};
  struct statfs system_ {};
};

/// Not through a mapping, whose pages would count as this process's.
std::uint32_t read_for_checksum(int file) {
  Crc32 checksum;
  std::vector<std::byte> chunk(std::size_t{256} << 10U);
  for (off_t at = 0;;) {
    const ssize_t bytes = ::pread(file, chunk.data(), chunk.size(), at);
    if (bytes < 0 && errno == EINTR) continue;
    check_errno(bytes >= 0);
    if (bytes == 0) return checksum.finish();
    checksum.add(std::span(chunk).first(bytes));
    at += bytes;
  }
}

}  // namespace

Crc32::Crc32() : state_(nullptr, ::gcry_md_close) {
  start_gcrypt();
  gcry_md_hd_t state = nullptr;
  check_gcrypt(::gcry_md_open(&state, GCRY_MD_CRC32, 0), "compute a checksum");
  state_.reset(state);
}

void Crc32::add(std::span<const std::byte> bytes) {
  ::gcry_md_write(state_.get(), bytes.data(), bytes.size());
}

std::uint32_t Crc32::finish() {
  std::uint32_t checksum = 0;
  for (const unsigned char byte : std::span(::gcry_md_read(state_.get(), 0), sizeof checksum))
    checksum = (checksum << 8U) | byte;
  return checksum;
}

std::uint32_t checksum_of_file(int file) {
  const FileIdentity identity(file);
  if (!identity.deserves_note()) return read_for_checksum(file);
  if (const auto noted = identity.noted_checksum()) return *noted;
  const bool was_settled = identity.is_settled();
  const std::uint32_t checksum = read_for_checksum(file);
  // If it has changed meanwhile, the note fits it no more.
  if (was_settled) identity.note(checksum);
  return checksum;
}

void note_checksum_of_file(int file, std::uint32_t checksum) {
  const FileIdentity identity(file);
  if (!identity.deserves_note()) return;
  std::this_thread::sleep_for(stamp_tick);
  if (identity.is_settled()) identity.note(checksum);
}

}  // namespace plait
