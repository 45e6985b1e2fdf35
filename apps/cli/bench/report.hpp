#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "apps/cli/measure/measure.hpp"
#include "apps/cli/measure/workload.hpp"

namespace plait {

/// The results for one size.
struct BenchRow {
  Workload workload;
  /// From 1.
  std::size_t cycle = 1;
  std::size_t bytes = 0;
  std::size_t count = 0;
  std::string algorithm;
  /// Of a lossy algorithm: its largest error, as a share of the largest exact result. Its wrong
  /// elements are counted, but are no failure.
  std::optional<double> error;
  Measurement out_of_place;
  std::optional<Measurement> in_place;
  /// The automatic choice, out of place, if it is compared.
  struct Rival {
    std::string algorithm;
    double time_us = 0;
  };
  std::optional<Rival> automatic;

  [[nodiscard]] std::size_t wrong() const {
    return out_of_place.wrong + (in_place ? in_place->wrong : 0);
  }
};

/// What holds for all rows.
struct BenchHeading {
  std::string title;
  int ranks = 1;
  std::string buffers;
  bool is_checked = true;
  bool has_timestamps = false;
  /// nccl-tests leaves a rank's own block out of a hypercube's algorithm bandwidth too.
  bool is_hypercube = false;
};

class BenchReport {
 public:
  virtual ~BenchReport() = default;
  virtual void add(const BenchRow& row) = 0;
  /// With the peak of the fullest process's resident memory, if that is asked for.
  virtual void finish(std::optional<double> memory_mib) = 0;
};

/// The table of nccl-tests, a row at a time on standard output.
std::unique_ptr<BenchReport> table_report(const BenchHeading& heading);

/// One JSON object at the end, in that file or else on standard output.
std::unique_ptr<BenchReport> json_report(const BenchHeading& heading, const std::string& path = {});

}  // namespace plait
