#pragma once

#include "interfaces/host/clock.hpp"

namespace plait {

/// The thread is as free afterwards as it was.
void move_to_another_cpu();

/// How a device thread yields. Not for the host's threads, since it touches the affinity.
///
/// Two device threads that exchange data can end up on one CPU while another is idle, because each
/// was woken while its own rank still computed. They then yield to each other every few frames, and
/// the kernel does not move a thread that has only just run. So the first to notice moves itself.
class Yielder {
 public:
  /// `has_advanced` says whether any work was done since the last yield.
  void yield(bool has_advanced);

 private:
  int turns_ = 0;  // In a row: another thread ran briefly, and then this one could advance.
  bool another_ran_ = false;
  TimePoint next_move_;
};

}  // namespace plait
