#pragma once

#include <pthread.h>

#include <memory>

#include "interfaces/host/descriptor.hpp"

namespace plait {

/// Shows other processes at once that this one has died: a robust mutex in shared memory, which one
/// thread holds for as long as the runtime lives. The kernel releases it before it frees the
/// process's memory, whereas sockets close only afterwards, which for a large process is seconds
/// later.
class VitalSign {
 public:
  VitalSign();
  /// Another process's, from its `file`.
  explicit VitalSign(int file);

  [[nodiscard]] int file() const { return file_.get(); }

  /// Both on the same thread, and `hold` before any peer has the file.
  void hold() { ::pthread_mutex_lock(mutex_.get()); }
  void let_go() { ::pthread_mutex_unlock(mutex_.get()); }

  [[nodiscard]] bool is_held() const;

 private:
  Descriptor file_;
  std::shared_ptr<pthread_mutex_t> mutex_;
};

}  // namespace plait
