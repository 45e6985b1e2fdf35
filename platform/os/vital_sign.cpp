#include "platform/os/vital_sign.hpp"

#include <cerrno>

#include "platform/os/memory.hpp"

namespace plait {

VitalSign::VitalSign()
    : file_(create_memory_file("plait-vital-sign", sizeof(pthread_mutex_t))),
      mutex_(map_object<pthread_mutex_t>(file(), Access::write)) {
  pthread_mutexattr_t attributes;
  ::pthread_mutexattr_init(&attributes);
  ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  ::pthread_mutex_init(mutex_.get(), &attributes);
  ::pthread_mutexattr_destroy(&attributes);
}

VitalSign::VitalSign(int file) : mutex_(map_object<pthread_mutex_t>(file, Access::write)) {}

bool VitalSign::is_held() const {
  const int result = ::pthread_mutex_trylock(mutex_.get());
  if (result == EOWNERDEAD) ::pthread_mutex_consistent(mutex_.get());
  if (result == EOWNERDEAD || result == 0) ::pthread_mutex_unlock(mutex_.get());
  return result == EBUSY;
}

}  // namespace plait
