#include "platform/folder_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <system_error>

namespace plait {

FolderLock::FolderLock(const std::filesystem::path& folder)
    : folder_(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (!folder_) throw std::system_error(errno, std::generic_category());
  while (::flock(folder_.get(), LOCK_EX) != 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category());
  }
}

// Closing would not do, if a child has been forked meanwhile.
FolderLock::~FolderLock() { ::flock(folder_.get(), LOCK_UN); }

}  // namespace plait
