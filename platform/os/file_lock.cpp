#include "platform/os/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "platform/os/system_error.hpp"

namespace plait {
namespace {

Descriptor open_to_lock(const std::filesystem::path& path) {
  const int file = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
  check_errno(file >= 0);
  return Descriptor(file);
}

bool are_one_file(const Descriptor& one, const Descriptor& other) {
  struct stat first {};
  struct stat second {};
  return ::fstat(one.get(), &first) == 0 && ::fstat(other.get(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& path) : file_(open_to_lock(path)) {
  while (true) {
    const bool is_locked = ::flock(file_.get(), LOCK_EX) == 0;
    // Without locks, writers that meet may lose an update, which is better than losing them all.
    if (!is_locked && (errno == ENOLCK || errno == ENOSYS || errno == EOPNOTSUPP)) return;
    check_errno(is_locked || errno == EINTR || errno == ESTALE);
    // The last holder may have replaced the file. Unlike `stat`, opening asks an NFS server anew.
    Descriptor current = open_to_lock(path);
    if (is_locked && are_one_file(file_, current)) return;
    ::flock(file_.get(), LOCK_UN);
    file_ = std::move(current);
  }
}

// Closing would not do, if a child has been forked meanwhile.
FileLock::~FileLock() { ::flock(file_.get(), LOCK_UN); }

void keep_locks_until_exit(int descriptor) {
  // A mapping keeps the file open, and costs no descriptor.
  void* const mapping = ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0);
  if (mapping != MAP_FAILED) ::madvise(mapping, 1, MADV_DONTFORK);
}

}  // namespace plait
