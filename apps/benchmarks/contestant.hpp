#pragma once

// What every contestant of the race runs. race.py starts it as
//
//   PROGRAM COLLECTIVE TYPE private|shared in-place|out-of-place CPU,CPU,... BYTES,BYTES,... PAGE
//
// and reads a line "result BYTES TIME_US WRONG HOP_NS HOP_NS" for each size from rank 0. PAGE is
// the file of a `HopProbe`.

#include <sched.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "apps/benchmarks/hop_probe.hpp"
#include "apps/cli/measure/measure.hpp"

namespace plait {

/// One run of one contestant.
class Heat {
 public:
  explicit Heat(std::span<char*> words) {
    if (words.size() != 8) throw std::invalid_argument("race.py starts this program");
    workload_.collective = static_cast<Collective>(index_in(collective_names, words[1]));
    workload_.type = static_cast<DataType>(index_in(type_names, words[2]));
    shared_buffers_ = words[3] == std::string_view("shared");
    in_place_ = words[4] == std::string_view("in-place");
    cpus_ = numbers_in(words[5]);
    sizes_ = numbers_in(words[6]);
    probe_path_ = words[7];
  }

  [[nodiscard]] bool shared_buffers() const { return shared_buffers_; }
  [[nodiscard]] std::size_t largest_size() const { return std::ranges::max(sizes_); }

  /// Pins the calling thread, so that a rank has the same CPU whichever launcher started it.
  void take_place(int rank, int ranks) {
    workload_.rank = rank;
    workload_.ranks = ranks;
    cpu_set_t cpu;
    CPU_ZERO(&cpu);
    CPU_SET(cpus_[rank * cpus_.size() / ranks], &cpu);
    if (sched_setaffinity(0, sizeof cpu, &cpu) != 0) throw std::runtime_error("cannot pin a rank");
  }

  template <Group G>
  void run(G group, const Arena& arena) const {
    const Placement placement = in_place_ ? G::in_place : Placement::apart;
    Pattern pattern(workload_);
    HopProbe probe(probe_path_, workload_.rank == 0);
    // The probe spins, so it needs a core for each rank.
    const bool probes = workload_.ranks > 1 && std::cmp_equal(workload_.ranks, cpus_.size()) &&
                        (workload_.rank == 0 || workload_.rank == workload_.ranks - 1);
    for (const std::size_t bytes : sizes_) {
      const Trial trial(workload_, pattern, arena, bytes, placement);
      const double hop_before_ns = probes ? probe.hop_ns() : 0;
      const Measurement result = measure(group, trial, Schedule{});
      const double hop_after_ns = probes ? probe.hop_ns() : 0;
      if (workload_.rank == 0) {
        std::printf("result %zu %.5f %zu %.1f %.1f\n", bytes, result.time_us, result.wrong,
                    hop_before_ns, hop_after_ns);
      }
    }
    std::fflush(stdout);
    group.barrier();
  }

 private:
  static std::ptrdiff_t index_in(std::span<const std::string_view> names, const std::string& name) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) throw std::invalid_argument("unknown name " + name);
    return found - names.begin();
  }

  static std::vector<std::size_t> numbers_in(const std::string& list) {
    std::vector<std::size_t> numbers;
    std::istringstream words(list);
    for (std::string word; std::getline(words, word, ',');) numbers.push_back(std::stoull(word));
    if (numbers.empty()) throw std::invalid_argument("a list is empty");
    return numbers;
  }

  Workload workload_;
  bool shared_buffers_ = false;
  bool in_place_ = false;
  std::vector<std::size_t> cpus_;
  std::vector<std::size_t> sizes_;
  std::string probe_path_;
};

}  // namespace plait
