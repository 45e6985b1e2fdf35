#include "platform/os/descendants.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <array>
#include <utility>

#include "interfaces/host/descriptor.hpp"

namespace plait {
namespace {

struct flock lock_on(short type, std::int64_t first, std::int64_t end) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = first;
  lock.l_len = end - first;
  return lock;
}

}  // namespace

void Descendants::before_fork() noexcept {
  const struct flock lock = lock_on(F_RDLCK, next_fork_, next_fork_ + 1);
  ++next_fork_;
  std::array<char, 32> path{};
  fmt::format_to(path.data(), "/proc/self/fd/{}", file_);
  const Descriptor again(::open(path.data(), O_RDONLY | O_CLOEXEC));
  void* mapping = ::mmap(nullptr, 1, PROT_NONE, MAP_SHARED, again.get(), 0);
  if (mapping != MAP_FAILED) mapping_ = mapping;
  if (mapping_ == nullptr || ::fcntl(again.get(), F_OFD_SETLK, &lock) != 0)
    unfollowed_ = next_fork_ - 1;
}

void Descendants::after_fork_in_parent() noexcept {
  if (mapping_ != nullptr) ::munmap(std::exchange(mapping_, nullptr), 1);
}

bool Descendants::any_left(std::int64_t first, std::int64_t end) const noexcept {
  if (first == end) return false;
  struct flock lock = lock_on(F_WRLCK, first, end);
  return first <= unfollowed_ || ::fcntl(file_, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace plait
