#include "apps/library/tuning/measured_cost.hpp"

#include <algorithm>
#include <array>
#include <chrono>

namespace plait {
namespace {

constexpr std::uint64_t least_bytes = 64;
/// Beyond either of these, time is proportional to size.
constexpr std::uint64_t most_bytes = std::uint64_t{64} << 20U;
constexpr double most_us = 20'000;

/// The median of a few batches, each long enough for the clock.
double all_reduce_us(Communicator& communicator, Buffer buffer) {
  constexpr double batch_us = 200;
  const auto all_reduce = [&] { communicator.all_reduce(buffer, buffer); };
  all_reduce();
  const double first_us = slowest_us(communicator, 1, all_reduce);
  const int repeats = 1 + static_cast<int>(batch_us / std::max(first_us, 1.0));
  std::array<double, 5> batches{};
  for (double& us : batches) us = slowest_us(communicator, repeats, all_reduce);
  std::ranges::sort(batches);
  return batches[batches.size() / 2];
}

}  // namespace

double slowest_us(Communicator& communicator, int repeats, const std::function<void()>& action) {
  using Clock = std::chrono::steady_clock;
  communicator.barrier();
  const Clock::time_point start = Clock::now();
  for (int repeat = 0; repeat < repeats; ++repeat) action();
  std::array us{std::chrono::duration<double, std::micro>(Clock::now() - start).count()};
  communicator.all_reduce(us, us, Op::max);
  return us[0] / repeats;
}

BucketTimes measured_cost(Communicator& communicator, std::span<const Gradient> gradients,
                          const std::function<void(std::uint64_t bytes)>& before_size) {
  const DataType type = std::ranges::max(gradients, {}, &Gradient::bytes).type;
  std::uint64_t total = 0;
  for (const Gradient& gradient : gradients) total += gradient.bytes;
  const std::uint64_t last = std::clamp(total - (total % least_bytes), least_bytes, most_bytes);

  std::vector<BucketTimes::Sample> samples;
  std::vector<std::byte> zeros;
  for (std::uint64_t bytes = least_bytes;; bytes = std::min(4 * bytes, last)) {
    if (before_size) before_size(bytes);
    zeros.resize(bytes);
    const double us = all_reduce_us(communicator, {zeros.data(), bytes / size_of(type), type});
    samples.push_back({bytes, us});
    // A small call is slow for its latency, which says nothing about larger ones.
    if (bytes == last || (us > most_us && us > 16 * samples.front().us)) break;
  }
  return {.samples = std::move(samples)};
}

}  // namespace plait
