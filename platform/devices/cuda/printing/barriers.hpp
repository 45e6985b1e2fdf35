#pragma once

#include <algorithm>
#include <set>
#include <vector>

#include "platform/devices/cuda/printing/code.hpp"

namespace plait::cuda {

/// Prints a barrier wherever one thread could meet what another does to the same place in memory.
class Barriers {
 public:
  explicit Barriers(Code& code) : code_(code) {}

  /// Before a step's accesses, which all threads then make in any order.
  void access(const std::set<std::int64_t>& reads, const std::set<std::int64_t>& writes) {
    const Accesses next{reads, writes};
    if (pending_.conflicts_with(next)) print();
    pending_.add(next);
    for (Scope& scope : scopes_) scope.all.add(next);
  }

  /// For a barrier that something else has printed.
  void note_barrier() { pending_ = {}; }

  /// Around the body of a loop or a branch, which may not run at all.
  void open() { scopes_.push_back({pending_}); }
  /// Whether the next trip could meet this one.
  [[nodiscard]] bool is_needed_between_trips() const {
    return pending_.conflicts_with(scopes_.back().all);
  }
  void close() {
    pending_.add(scopes_.back().before);
    scopes_.pop_back();
  }

  void print() {
    code_.line("__syncthreads();");
    note_barrier();
  }

 private:
  struct Accesses {
    std::set<std::int64_t> reads = {};
    std::set<std::int64_t> writes = {};

    void add(const Accesses& other) {
      reads.insert(other.reads.begin(), other.reads.end());
      writes.insert(other.writes.begin(), other.writes.end());
    }
    [[nodiscard]] bool conflicts_with(const Accesses& other) const {
      return std::ranges::any_of(writes, [&](auto place) { return other.reads.contains(place); }) ||
             std::ranges::any_of(other.writes, [&](auto place) {
               return reads.contains(place) || writes.contains(place);
             });
    }
  };

  struct Scope {
    Accesses before;
    Accesses all = {};
  };

  Code& code_;
  /// Since the last barrier.
  Accesses pending_;
  std::vector<Scope> scopes_;
};

}  // namespace plait::cuda
