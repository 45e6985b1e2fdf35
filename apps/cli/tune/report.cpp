#include "apps/cli/tune/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "interfaces/graph/split.hpp"
#include "interfaces/host/actor_names.hpp"
#include "platform/formats/json_document.hpp"

namespace plait {
namespace {

constexpr int timeline_columns = 56;

/// Times count from the first gradient.
struct Bucket {
  int first;
  int last;
  std::uint64_t bytes;
  double ready_us;
  double start_us;
  double end_us;
};

/// From the last gradient to the end of the last bucket.
double exposed_us(std::span<const Bucket> schedule) {
  return schedule.back().end_us - schedule.back().ready_us;
}

Split ask_for_best_split(CommandActors& host, std::span<const Gradient> gradients,
                         const BucketTimes& cost) {
  const Payload answer = host.ask<schema::FindBestSplit>(
      actors::graph_optimizer,
      [&](auto request) { encode(gradients, cost, request.initProblem()); });
  return decode_split(answer.as<schema::FindBestSplit::Reply>().getSplit(), gradients.size());
}

std::vector<Bucket> ask_for_schedule(CommandActors& host, std::span<const Gradient> gradients,
                                     const BucketTimes& cost, const Split& split) {
  const Payload answer =
      host.ask<schema::ScheduleSplit>(actors::graph_optimizer, [&](auto request) {
        encode(gradients, cost, request.initProblem());
        request.setSplit(kj::arrayPtr(split.data(), split.size()));
      });
  std::vector<Bucket> schedule;
  for (const auto bucket : answer.as<schema::ScheduleSplit::Reply>().getBuckets()) {
    schedule.push_back({bucket.getFirst(), bucket.getLast(), bucket.getBytes(), bucket.getReadyUs(),
                        bucket.getStartUs(), bucket.getEndUs()});
  }
  if (schedule.size() != split.size())
    throw Error(ErrorKind::internal, "the graph optimizer did not schedule each bucket");
  return schedule;
}

struct Rival {
  const char* name;
  const char* key_prefix;
  Split split;
  std::vector<Bucket> schedule = {};
};

/// The first is the best.
std::vector<Rival> rivals_of(CommandActors& host, const Profile& profile, const BucketTimes& cost) {
  const std::vector<std::uint64_t> bytes = sizes_of(profile.gradients);
  std::vector<Rival> rivals{{"best", "", ask_for_best_split(host, profile.gradients, cost)},
                            {"default", "default_", default_split(bytes)},
                            {"one bucket", "one_bucket_", split_by_indices(bytes.size(), {})},
                            {"25 MiB", "fixed_size_", split_by_size(bytes, usual_bucket_bytes)}};
  if (profile.winner) rivals.push_back({"stored", "stored_", *profile.winner});
  for (Rival& rival : rivals)
    rival.schedule = ask_for_schedule(host, profile.gradients, cost, rival.split);
  return rivals;
}

/// However short a stretch is, it gets a column.
void draw(std::string& line, double from_us, double to_us, double whole_us, char mark) {
  const auto column_at = [&](double us) {
    return whole_us > 0 ? static_cast<int>(std::lround(us / whole_us * timeline_columns)) : 0;
  };
  const int first = std::min(column_at(from_us), timeline_columns - 1);
  const int count = std::max(column_at(to_us) - first, 1);
  line.replace(first, count, count, mark);
}

void print_timelines(const std::vector<Rival>& rivals) {
  double whole_us = 0;
  for (const Rival& rival : rivals) whole_us = std::max(whole_us, rival.schedule.back().end_us);
  constexpr std::string_view row = "{:<10} {:>8} {:>12}  |{}|\n";
  std::string backward(timeline_columns, ' ');
  draw(backward, 0, rivals[0].schedule.back().ready_us, whole_us, '.');
  fmt::print("\n{:<10} {:>8} {:>12}  0 to {:.1f} us\n", "split", "buckets", "exposed us", whole_us);
  fmt::print(row, "gradients", "", "", backward);
  for (const Rival& rival : rivals) {
    std::string line(timeline_columns, ' ');
    for (std::size_t number = 0; const Bucket& bucket : rival.schedule) {
      draw(line, bucket.start_us, bucket.end_us, whole_us, number++ % 2 == 0 ? '#' : '=');
    }
    fmt::print(row, rival.name, rival.split.size(),
               fmt::format("{:.1f}", exposed_us(rival.schedule)), line);
  }
}

void print_buckets(std::span<const Bucket> schedule) {
  fmt::print("\n{:>6} {:>12} {:>14} {:>12} {:>12} {:>12}\n", "bucket", "gradients", "bytes",
             "ready us", "start us", "end us");
  for (std::size_t number = 0; const Bucket& bucket : schedule) {
    fmt::print("{:>6} {:>12} {:>14} {:>12.1f} {:>12.1f} {:>12.1f}\n", number++,
               fmt::format("{}-{}", bucket.first, bucket.last), bucket.bytes, bucket.ready_us,
               bucket.start_us, bucket.end_us);
  }
}

}  // namespace

void print_tuning(CommandActors& host, const Profile& profile, const BucketTimes& cost,
                  const std::string& origin, bool json) {
  const std::vector<Rival> rivals = rivals_of(host, profile, cost);
  if (json) {
    fmt::print(R"({{"model":{},"gradients":{})", in_quotes(profile.hash), profile.gradients.size());
    for (const Rival& rival : rivals) {
      fmt::print(R"(,"{0}split":[{1}],"{0}exposed_us":{2})", rival.key_prefix,
                 fmt::join(rival.split, ","), exposed_us(rival.schedule));
    }
    fmt::print("}}\n");
    return;
  }
  fmt::print("model {}: {} gradients\ncost of a bucket: {}\nbest split: {}\n",
             in_quotes(profile.hash), profile.gradients.size(), origin,
             fmt::join(rivals[0].split, ","));
  print_buckets(rivals[0].schedule);
  print_timelines(rivals);
}

}  // namespace plait
