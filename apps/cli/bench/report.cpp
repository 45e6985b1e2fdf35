#include "apps/cli/bench/report.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "apps/cli/measure/layout.hpp"

namespace plait {
namespace {

std::string_view title_of(const Workload& workload) {
  return workload.collective ? name_of(*workload.collective) : ring_exchange_name;
}
std::string_view op_of(const Workload& workload) {
  return workload.reducing() ? name_of(workload.op) : "none";
}
int root_of(const Workload& workload) { return workload.rooted() ? workload.root : -1; }

double bandwidth_gbs(std::size_t bytes, const Measurement& measurement) {
  return measurement.time_us > 0 ? static_cast<double>(bytes) / measurement.time_us / 1000 : 0;
}

class TableReport : public BenchReport {
 public:
  TableReport(const Workload& workload, std::string_view buffers) : workload_(workload) {
    fmt::print("# plait bench {}: {} rank{}, {} buffers\n#\n", title_of(workload), workload.ranks,
               workload.ranks == 1 ? "" : "s", buffers);
    fmt::print("#{:45}{:^34}{:>21}\n", "", "out-of-place", "in-place");
    fmt::print("#{:>11}{:>13}{:>8}{:>7}{:>6}", "size", "count", "type", "redop", "root");
    fmt::print("{0}{0}  algorithm\n", columns("time", "algbw", "busbw", "#wrong"));
    fmt::print("#{:>11}{:>13}{:21}", "(B)", "(elements)", "");
    fmt::print("{0}{0}\n", columns("(us)", "(GB/s)", "(GB/s)", ""));
  }

  void add(const BenchRow& row) override {
    wrong_ += row.wrong();
    is_lossy_ = is_lossy_ || row.error;
    fmt::print("{:>12}{:>13}{:>8}{:>7}{:>6}", row.bytes, row.count, name_of(workload_.type),
               op_of(workload_), root_of(workload_));
    print_columns(row.bytes, row.out_of_place);
    print_columns(row.bytes, row.in_place);
    fmt::print("  {}", row.algorithm);
    if (const auto& rival = row.automatic) {
      fmt::print(", {:.2f}x the speed of {} ({:.2f} us)", rival->time_us / row.out_of_place.time_us,
                 rival->algorithm, rival->time_us);
    }
    if (row.error) fmt::print(", off by up to {:.2g} %", 100 * *row.error);
    fmt::print("\n");
    std::fflush(stdout);
  }

  void finish() override {
    fmt::print("# Out of bounds values : {} {}\n", wrong_,
               wrong_ == 0 ? "OK"
               : is_lossy_ ? "(lossy)"
                           : "FAILED");
    fmt::print("# Avg bus bandwidth    : {:.3f}\n", bus_sum_gbs_ / measurements_);
  }

 private:
  static std::string columns(std::string_view time, std::string_view algorithm_bandwidth,
                             std::string_view bus_bandwidth, std::string_view wrong) {
    return fmt::format(" {:>10} {:>7} {:>7} {:>6}", time, algorithm_bandwidth, bus_bandwidth,
                       wrong);
  }

  void print_columns(std::size_t bytes, const std::optional<Measurement>& measurement) {
    if (!measurement) return fmt::print("{}", columns("N/A", "N/A", "N/A", "N/A"));
    const double algorithm_gbs = bandwidth_gbs(bytes, *measurement);
    const double bus_gbs = algorithm_gbs * bus_factor(workload_);
    bus_sum_gbs_ += bus_gbs;
    ++measurements_;
    const auto fixed = [](double value) { return fmt::format("{:.2f}", value); };
    fmt::print("{}", columns(fixed(measurement->time_us), fixed(algorithm_gbs), fixed(bus_gbs),
                             std::to_string(measurement->wrong)));
  }

  Workload workload_;
  std::size_t wrong_ = 0;
  bool is_lossy_ = false;
  double bus_sum_gbs_ = 0;
  int measurements_ = 0;
};

class JsonReport : public BenchReport {
  using Json = nlohmann::ordered_json;

 public:
  JsonReport(const Workload& workload, std::string_view buffers)
      : bus_factor_(bus_factor(workload)), report_{{"collective", title_of(workload)},
                                                   {"ranks", workload.ranks},
                                                   {"type", name_of(workload.type)},
                                                   {"op", op_of(workload)},
                                                   {"root", root_of(workload)},
                                                   {"buffers", buffers},
                                                   {"results", Json::array()}} {}

  void add(const BenchRow& row) override {
    Json result{{"bytes", row.bytes}, {"count", row.count}};
    add_times(result, "", row.bytes, row.out_of_place);
    result["wrong"] = row.wrong();
    result["algorithm"] = row.algorithm;
    if (row.error) result["error"] = *row.error;
    if (row.automatic) {
      result["automatic_algorithm"] = row.automatic->algorithm;
      result["automatic_time_us"] = row.automatic->time_us;
    }
    if (row.in_place) {
      add_times(result, "in_place_", row.bytes, *row.in_place);
      result["in_place_wrong"] = row.in_place->wrong;
    }
    report_["results"].push_back(result);
  }

  void finish() override { fmt::print("{}\n", report_.dump(2)); }

 private:
  void add_times(Json& result, const std::string& prefix, std::size_t bytes,
                 const Measurement& measurement) const {
    result[prefix + "time_us"] = measurement.time_us;
    result[prefix + "algbw_gbs"] = bandwidth_gbs(bytes, measurement);
    result[prefix + "busbw_gbs"] = bandwidth_gbs(bytes, measurement) * bus_factor_;
  }

  double bus_factor_;
  Json report_;
};

}  // namespace

std::unique_ptr<BenchReport> table_report(const Workload& workload, std::string_view buffers) {
  return std::make_unique<TableReport>(workload, buffers);
}

std::unique_ptr<BenchReport> json_report(const Workload& workload, std::string_view buffers) {
  return std::make_unique<JsonReport>(workload, buffers);
}

}  // namespace plait
