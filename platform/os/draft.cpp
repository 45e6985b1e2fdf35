// A draft is locked while its process lives, which tells it from one that a killed process has
// left. Some network file systems keep locks within a host, so a draft's name also says whose it
// is.

#include "platform/os/draft.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <sys/xattr.h>

#include <cstdio>
#include <ctime>
#include <string>

#include "platform/os/file_place.hpp"
#include "platform/os/random.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view draft_prefix = ".plait-draft-";

std::string draft_prefix_of_host() {
  utsname system{};
  ::uname(&system);
  return fmt::format("{}{:016x}-", draft_prefix,
                     std::hash<std::string_view>()(std::data(system.nodename)));
}

fs::path new_draft_name(const fs::path& target) {
  return target.parent_path() / (draft_prefix_of_host() + random_hex(8));
}

/// Without locks, only its age says that a draft is abandoned.
void lock_draft(const Descriptor& draft) {
  while (::flock(draft.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

void remove_if_abandoned(const fs::path& draft) {
  constexpr std::time_t day_seconds = 86'400;
  const Descriptor file(::open(draft.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return;
  const bool is_free = ::flock(file.get(), LOCK_SH | LOCK_NB) == 0;
  if (!is_free && errno == EWOULDBLOCK) return;
  const bool is_local = draft.filename().string().starts_with(draft_prefix_of_host());
  if ((is_free && is_local) || status.st_mtime < std::time(nullptr) - day_seconds)
    ::unlink(draft.c_str());
}

void remove_abandoned_drafts(const fs::path& folder) {
  // Otherwise filling a folder would take the square of its size.
  constexpr int most_entries = 10'000;
  std::error_code unreadable;
  fs::directory_iterator entry(folder, unreadable);
  for (int seen = 0; entry != end(entry) && seen < most_entries; ++seen) {
    if (entry->path().filename().string().starts_with(draft_prefix)) remove_if_abandoned(*entry);
    entry.increment(unreadable);
  }
}

/// As far as this user and this file system allow; where they do not, fewer may read the draft.
void copy_access(const fs::path& from, const struct stat& status, int draft) {
  const bool keeps_group = ::fchown(draft, status.st_uid, status.st_gid) == 0 ||
                           ::fchown(draft, static_cast<uid_t>(-1), status.st_gid) == 0;
  constexpr const char* access_list = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t bytes = ::getxattr(from.c_str(), access_list, list.data(), list.size());
  ::fremovexattr(draft, access_list);  // The folder's default.
  const bool is_copied =
      keeps_group && (bytes <= 0 || ::fsetxattr(draft, access_list, list.data(), bytes, 0) == 0);
  const mode_t others_as_group = (status.st_mode & S_IRWXO) << 3U;
  ::fchmod(draft, status.st_mode & (S_IRWXU | S_IRWXO | (is_copied ? S_IRWXG : others_as_group)));
}

std::string path_of_descriptor(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

bool link_draft(const Descriptor& file, const fs::path& name) {
  return ::linkat(AT_FDCWD, path_of_descriptor(file).c_str(), AT_FDCWD, name.c_str(),
                  AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

Draft::Draft(fs::path target) : target_(std::move(target)) {
  const std::optional<struct stat> old = status_at(target_);
  // Renaming would succeed over a read-only file too.
  check_errno(!old || ::access(target_.c_str(), W_OK) == 0);
  const mode_t permissions = old ? 0600 : 0666;
  file_ =
      Descriptor(::open(folder_of(target_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, permissions));
  if (file_ && ::access(path_of_descriptor(file_).c_str(), F_OK) == 0) {
    lock_draft(file_);
  } else {
    create_with_name(permissions);
  }
  if (old) copy_access(target_, *old, file_.get());
}

void Draft::create_with_name(mode_t permissions) {
  remove_abandoned_drafts(folder_of(target_));
  signals_.emplace();
  // Before it is locked, another process may take it for abandoned.
  while (name_.empty() || !status_at(name_)) {
    name_ = new_draft_name(target_);
    const int file = ::open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, permissions);
    check_errno(file >= 0);
    file_ = Descriptor(file);
    lock_draft(file_);
  }
}

Draft::~Draft() {
  if (!name_.empty()) ::unlink(name_.c_str());
  // Closing would not do, if a child has been forked meanwhile.
  ::flock(file_.get(), LOCK_UN);
}

void Draft::commit() {
  check_errno(::fsync(file_.get()) == 0);
  if (name_.empty()) {
    if (link_draft(file_, target_)) return;
    check_errno(errno == EEXIST);
    remove_abandoned_drafts(folder_of(target_));
    signals_.emplace();
    name_ = new_draft_name(target_);
    check_errno(link_draft(file_, name_));
  }
  check_errno(std::rename(name_.c_str(), target_.c_str()) == 0);
  name_.clear();
}

}  // namespace plait
