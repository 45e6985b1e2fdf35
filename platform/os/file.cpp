#include "platform/os/file.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "platform/os/draft.hpp"
#include "platform/os/file_place.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

bool is_pipe_or_device(const fs::path& path) { return fs::is_other(path); }

void check_no_folder(const fs::path& path) {
  if (fs::is_directory(path)) throw std::system_error(EISDIR, std::generic_category());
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

void write_all(int descriptor, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(count);
    } else if (errno == EAGAIN) {  // Another program may have left a standard stream non-blocking.
      pollfd room{.fd = descriptor, .events = POLLOUT, .revents = 0};
      ::poll(&room, 1, -1);
    } else {
      check_errno(errno == EINTR);
    }
  }
}

void replace_file(const fs::path& path, std::initializer_list<std::span<const std::byte>> parts) {
  const auto write_to = [&](int descriptor) {
    for (const auto part : parts) write_all(descriptor, part);
  };
  const FilePlace place = place_of(path);
  if (place.descriptor) return write_to(*place.descriptor);
  if (is_pipe_or_device(path)) return write_to(fileno(open_file(path, "wbe").get()));
  check_no_folder(path);

  Draft draft(place.path);
  write_to(draft.descriptor());
  draft.commit();
}

void write_text_file(const fs::path& path, std::string_view text) {
  naming_file("write", path, [&] { replace_file(path, {std::as_bytes(std::span(text))}); });
}

void check_replaceable(const fs::path& path) {
  naming_file("write", path, [&] {
    const FilePlace place = place_of(path);
    if (place.descriptor || is_pipe_or_device(path)) return;
    check_no_folder(path);
    const Draft trial(place.path);
  });
}

}  // namespace plait
