#pragma once

#include <filesystem>

#include "interfaces/descriptor.hpp"

namespace plait {

/// Makes threads and processes take turns in a folder. It leaves no file there, and ends with its
/// process. A failure is a `std::system_error`.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  Descriptor folder_;
};

}  // namespace plait
