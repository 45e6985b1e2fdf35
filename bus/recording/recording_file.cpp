#include "bus/recording/recording_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "bus/recording/recording.hpp"
#include "platform/os/file.hpp"
#include "platform/os/file_lock.hpp"
#include "platform/os/file_place.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

struct stat status_of_recording(int file) {
  struct stat status {};
  check_errno(::fstat(file, &status) == 0);
  return status;
}

/// Of any version.
bool is_empty_or_recording(int file) {
  const std::string_view wanted = recording_header.substr(0, recording_header.size() - 2);
  std::string start(wanted.size(), '\0');
  const ssize_t bytes = ::pread(file, start.data(), start.size(), 0);
  check_errno(bytes >= 0);
  return bytes == 0 || start == wanted;
}

UninheritedSocket open_recording(const std::string& path) {
  const std::optional<struct stat> status = status_at(path);
  // Opening a pipe waits for its reader, which must not hold up a fork.
  const int access = status && !S_ISREG(status->st_mode) ? O_WRONLY : O_RDWR;
  const int number = ::open(path.c_str(), access | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
  check_errno(number >= 0);
  return UninheritedSocket([number] { return number; });
}

UninheritedSocket claim_recording(const std::string& path) {
  for (int number = 1;; ++number) {
    UninheritedSocket file =
        open_recording(number == 1 ? path : fmt::format("{}-{}", path, number));
    const mode_t mode = status_of_recording(file.get()).st_mode;
    if (S_ISCHR(mode)) return file;
    if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) continue;
    if (!S_ISREG(mode) || is_empty_or_recording(file.get())) return file;
    if (number > 1) continue;
    throw Error(ErrorKind::invalid_argument,
                "it holds something other than a recording; give PLAIT_RECORD another name, or "
                "remove the file");
  }
}

}  // namespace

RecordingFile::RecordingFile(const std::string& path)
    : file_(claim_recording(path)), is_regular_(S_ISREG(status_of_recording(file_.get()).st_mode)) {
  if (status_of_recording(file_.get()).st_size == 0) begin();
}

void RecordingFile::begin() {
  check_errno(!is_regular_ || ::ftruncate(file_.get(), 0) == 0);
  write_all(file_.get(), std::as_bytes(std::span(recording_header)));
  bytes_ = recording_header.size();
}

void RecordingFile::add(std::span<const std::byte> message) {
  if (bytes_ == 0) begin();
  if (is_regular_ && bytes_ == recording_header.size()) keep_locks_until_exit(file_.get());
  if (bytes_ + message.size() >= most_recording_bytes) {
    // A part of a message tells the reader that the recording is cut short.
    write_all(file_.get(), message.first(1));
    throw Error(ErrorKind::system,
                fmt::format("it has reached the limit of {} GiB", most_recording_bytes >> 30U));
  }
  write_all(file_.get(), message);
  bytes_ += message.size();
}

}  // namespace plait
