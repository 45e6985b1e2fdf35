#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace plait {

/// Times a cache line's trip between two processes, with no library involved.
///
/// A hypervisor moves virtual CPUs between cores that share a cache and cores that do not, which
/// changes every time severalfold. The race uses this to compare only what ran in like conditions.
class HopProbe {
 public:
  /// `path` is a file of one zeroed page, which no earlier run has used.
  HopProbe(const std::string& path, bool leads) : leads_(leads) {
    const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    void* page = mmap(nullptr, sizeof *ball_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (page == MAP_FAILED) throw std::runtime_error("cannot map " + path);
    ball_ = static_cast<std::atomic<std::uint64_t>*>(page);
  }

  /// Both processes call it. The best of several rallies, so that an interruption does not count.
  double hop_ns() {
    constexpr int returns = 200;
    std::chrono::duration<double, std::nano> best = std::chrono::seconds(1);
    for (int rally = 0; rally < 5; ++rally) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < returns; ++i, hits_ += 2) {
        const std::uint64_t mine = hits_ + (leads_ ? 0 : 1);
        while (ball_->load(std::memory_order_acquire) != mine) {
        }
        ball_->store(mine + 1, std::memory_order_release);
      }
      best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
    }
    return best.count() / (2 * returns);
  }

 private:
  std::atomic<std::uint64_t>* ball_;
  bool leads_;
  std::uint64_t hits_ = 0;
};

}  // namespace plait
