#pragma once

#include <filesystem>

#include "interfaces/host/descriptor.hpp"

namespace plait {

/// Makes threads, processes and hosts take turns to read a file and replace it. It makes the file,
/// empty, if that is missing, and ends with its process. A failure is a `std::system_error`.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  Descriptor file_;
};

/// Makes the locks of this open file last until the process ends, even if the descriptor is closed.
/// A forked child does not get them from that.
void keep_locks_until_exit(int descriptor);

}  // namespace plait
