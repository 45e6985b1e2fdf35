#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "apps/cli/measure/measure.hpp"
#include "apps/cli/measure/workload.hpp"

namespace plait {

/// The results for one size.
struct BenchRow {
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

/// Prints a benchmark's results on standard output.
class BenchReport {
 public:
  virtual ~BenchReport() = default;
  virtual void add(const BenchRow& row) = 0;
  virtual void finish() = 0;
};

/// The table of nccl-tests, a row at a time.
std::unique_ptr<BenchReport> table_report(const Workload& workload, std::string_view buffers);

/// One JSON object, at the end.
std::unique_ptr<BenchReport> json_report(const Workload& workload, std::string_view buffers);

}  // namespace plait
