#pragma once

#include <pthread.h>

#include <csignal>

namespace plait {

/// Threads started while this lives take no signals, which are the host's business.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    ::sigfillset(&own_);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS}) ::sigdelset(&own_, fault);
    sigset_t before;
    ::pthread_sigmask(SIG_BLOCK, &own_, &before);
    for (int signal = 1; signal < NSIG; ++signal) {
      if (::sigismember(&before, signal) == 1) ::sigdelset(&own_, signal);
    }
  }
  ~SignalsBlocked() { ::pthread_sigmask(SIG_UNBLOCK, &own_, nullptr); }

 private:
  /// Those that were not blocked before. So several of these may end in any order.
  sigset_t own_{};
};

}  // namespace plait
