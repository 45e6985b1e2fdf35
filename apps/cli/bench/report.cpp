#include "apps/cli/bench/report.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <cstdio>
#include <ctime>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "apps/cli/measure/layout.hpp"
#include "platform/os/file.hpp"

namespace plait {
namespace {

std::string_view op_of(const Workload& workload) {
  return workload.reducing() ? name_of(workload.op) : "none";
}
int root_of(const Workload& workload) { return workload.rooted() ? workload.root : -1; }

struct Bandwidths {
  double algorithm_gbs = 0;
  double bus_gbs = 0;
};

Bandwidths bandwidths_of(const BenchHeading& heading, const BenchRow& row, double time_us) {
  const double gbs = time_us > 0 ? static_cast<double>(row.bytes) / time_us / 1000 : 0;
  const double bus_gbs = gbs * bus_factor(row.workload);
  return {heading.is_hypercube ? bus_gbs : gbs, bus_gbs};
}

std::string time_of_day() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return fmt::format("{:%Y-%m-%d %H:%M:%S}", local);
}

class TableReport : public BenchReport {
 public:
  explicit TableReport(BenchHeading heading) : heading_(std::move(heading)) {
    fmt::print("# plait bench {}: {} rank{}, {} buffers\n#\n", heading_.title, heading_.ranks,
               heading_.ranks == 1 ? "" : "s", heading_.buffers);
    fmt::print("#{:45}{:^34}{:>21}\n", "", "out-of-place", "in-place");
    fmt::print("#{:>11}{:>13}{:>8}{:>7}{:>6}", "size", "count", "type", "redop", "root");
    fmt::print("{0}{0}", columns("time", "algbw", "busbw", "#wrong"));
    if (heading_.has_timestamps) fmt::print("  {:19}", "timestamp");
    fmt::print("  algorithm\n");
    fmt::print("#{:>11}{:>13}{:21}", "(B)", "(elements)", "");
    fmt::print("{0}{0}\n", columns("(us)", "(GB/s)", "(GB/s)", ""));
  }

  void add(const BenchRow& row) override {
    wrong_ += row.wrong();
    is_lossy_ = is_lossy_ || row.error;
    fmt::print("{:>12}{:>13}{:>8}{:>7}{:>6}", row.bytes, row.count, name_of(row.workload.type),
               op_of(row.workload), root_of(row.workload));
    print_columns(row, row.out_of_place);
    print_columns(row, row.in_place);
    if (heading_.has_timestamps) fmt::print("  {}", time_of_day());
    fmt::print("  {}", row.algorithm);
    if (const auto& rival = row.automatic) {
      fmt::print(", {:.2f}x the speed of {} ({:.2f} us)", rival->time_us / row.out_of_place.time_us,
                 rival->algorithm, rival->time_us);
    }
    if (row.error) fmt::print(", off by up to {:.2g} %", 100 * *row.error);
    fmt::print("\n");
    std::fflush(stdout);
  }

  void finish(std::optional<double> memory_mib) override {
    const char* fault = is_lossy_ ? "(lossy)" : "FAILED";
    const std::string verdict = fmt::format("{} {}", wrong_, wrong_ == 0 ? "OK" : fault);
    fmt::print("# Out of bounds values : {}\n", heading_.is_checked ? verdict : "not checked");
    fmt::print("# Avg bus bandwidth    : {:.3f}\n", bus_sum_gbs_ / measurements_);
    if (memory_mib) fmt::print("# Peak resident memory : {:.1f} MiB\n", *memory_mib);
  }

 private:
  static std::string columns(std::string_view time, std::string_view algorithm_bandwidth,
                             std::string_view bus_bandwidth, std::string_view wrong) {
    return fmt::format(" {:>10} {:>7} {:>7} {:>6}", time, algorithm_bandwidth, bus_bandwidth,
                       wrong);
  }

  void print_columns(const BenchRow& row, const std::optional<Measurement>& measurement) {
    if (!measurement) return fmt::print("{}", columns("N/A", "N/A", "N/A", "N/A"));
    const auto [algorithm_gbs, bus_gbs] = bandwidths_of(heading_, row, measurement->time_us);
    bus_sum_gbs_ += bus_gbs;
    ++measurements_;
    const auto fixed = [](double value) { return fmt::format("{:.2f}", value); };
    fmt::print("{}", columns(fixed(measurement->time_us), fixed(algorithm_gbs), fixed(bus_gbs),
                             heading_.is_checked ? std::to_string(measurement->wrong) : "N/A"));
  }

  BenchHeading heading_;
  std::size_t wrong_ = 0;
  bool is_lossy_ = false;
  double bus_sum_gbs_ = 0;
  int measurements_ = 0;
};

class JsonReport : public BenchReport {
  using Json = nlohmann::ordered_json;

 public:
  JsonReport(BenchHeading heading, std::string path)
      : heading_(std::move(heading)), path_(std::move(path)) {}

  void add(const BenchRow& row) override {
    Json result{{"bytes", row.bytes},
                {"count", row.count},
                {"type", name_of(row.workload.type)},
                {"op", op_of(row.workload)},
                {"root", root_of(row.workload)},
                {"cycle", row.cycle}};
    add_times(result, "", row, {row.out_of_place.time_us, row.wrong()});
    result["algorithm"] = row.algorithm;
    if (row.error) result["error"] = *row.error;
    if (row.automatic) {
      result["automatic_algorithm"] = row.automatic->algorithm;
      result["automatic_time_us"] = row.automatic->time_us;
    }
    if (row.in_place) add_times(result, "in_place_", row, *row.in_place);
    if (heading_.has_timestamps) result["timestamp"] = time_of_day();
    results_.push_back(result);
  }

  void finish(std::optional<double> memory_mib) override {
    Json report{{"collective", heading_.title}, {"ranks", heading_.ranks}};
    for (const char* key : {"type", "op", "root"}) {
      report[key] = results_.front()[key];
      for (const Json& result : results_) {
        if (result[key] != report[key]) report[key] = "all";
      }
    }
    report["buffers"] = heading_.buffers;
    if (memory_mib) report["peak_memory_mib"] = *memory_mib;
    report["results"] = results_;
    const std::string text = report.dump(2) + "\n";
    if (path_.empty()) return fmt::print("{}", text);
    write_text_file(path_, text);
  }

 private:
  void add_times(Json& result, const std::string& prefix, const BenchRow& row,
                 const Measurement& measurement) const {
    const auto [algorithm_gbs, bus_gbs] = bandwidths_of(heading_, row, measurement.time_us);
    result[prefix + "time_us"] = measurement.time_us;
    result[prefix + "algbw_gbs"] = algorithm_gbs;
    result[prefix + "busbw_gbs"] = bus_gbs;
    result[prefix + "wrong"] = heading_.is_checked ? Json(measurement.wrong) : Json();
  }

  BenchHeading heading_;
  std::string path_;
  Json results_ = Json::array();
};

}  // namespace

std::unique_ptr<BenchReport> table_report(const BenchHeading& heading) {
  return std::make_unique<TableReport>(heading);
}

std::unique_ptr<BenchReport> json_report(const BenchHeading& heading, const std::string& path) {
  return std::make_unique<JsonReport>(heading, path);
}

}  // namespace plait
