// Jobs of ranks as threads, and the calls that every part beneath them must get right.

#include <fmt/format.h>

#include <exception>
#include <latch>
#include <mutex>
#include <thread>

#include "apps/kit/conformance/suites.hpp"
#include "interfaces/collective/vocabulary.hpp"

namespace plait::kit {
namespace {

using Values = std::vector<std::int32_t>;

std::int32_t value_of(std::size_t rank, std::size_t index) {
  return static_cast<std::int32_t>((1000 * (rank + 1)) + (index * (rank + 3) % 997));
}

template <class Element>
Values values(std::size_t count, Element element) {
  Values all(count);
  for (std::size_t i = 0; i < count; ++i) all[i] = element(i);
  return all;
}

/// Values in the memory that a rank of the job uses.
class PlacedValues {
 public:
  PlacedValues(const Ranks& job, const Runtime& runtime, int rank, Values first)
      : runtime_(runtime), host_(std::move(first)), buffer_(host_) {
    if (job.devices.empty()) return;
    memory_ = runtime.allocate_on(job.devices[rank % job.devices.size()], bytes_of(buffer_));
    buffer_ = memory_.buffer(buffer_.type);
    runtime.copy(host_, buffer_);
  }

  [[nodiscard]] Buffer buffer() const { return buffer_; }
  const Values& read() {
    if (buffer_.data != host_.data()) runtime_.copy(buffer_, host_);
    return host_;
  }

 private:
  const Runtime& runtime_;
  Values host_;
  DeviceMemory memory_;
  Buffer buffer_;
};

void check_collectives(const Ranks& job, const Runtime& runtime, Communicator& world,
                       std::size_t count) {
  const std::size_t size = world.size();
  const std::size_t rank = world.rank();
  const int root = world.size() - 1;
  const bool is_root = world.rank() == root;
  const auto sum_at = [&](std::size_t index) {
    std::int32_t sum = 0;
    for (std::size_t from = 0; from < size; ++from) sum += value_of(from, index);
    return sum;
  };
  const auto expect = [&](const char* call, PlacedValues& got, auto element) {
    require(got.read() == values(got.buffer().count, element),
            fmt::format("the right result of {} for {} elements on rank {} of {}, with {}", call,
                        count, rank, size, world.last_algorithm()));
  };
  const auto own = [&](std::size_t elements) {
    return PlacedValues(job, runtime, world.rank(),
                        values(elements, [&](auto i) { return value_of(rank, i); }));
  };
  const auto gathered = [&](std::size_t i) { return value_of(i / count, i % count); };
  const PlacedValues whole = own(size * count);
  const PlacedValues block = own(count);
  PlacedValues one = own(count);
  PlacedValues all = own(size * count);
  PlacedValues news = own(size * count);

  world.all_reduce(block.buffer(), one.buffer());
  expect("all_reduce", one, sum_at);
  world.all_reduce(all.buffer(), all.buffer());
  expect("all_reduce in place", all, sum_at);
  world.reduce_scatter(whole.buffer(), one.buffer());
  expect("reduce_scatter", one, [&](auto i) { return sum_at((rank * count) + i); });
  world.reduce(block.buffer(), one.buffer(), Op::sum, root);
  if (is_root) expect("reduce", one, sum_at);
  world.all_gather(block.buffer(), all.buffer());
  expect("all_gather", all, gathered);
  world.all_to_all(whole.buffer(), all.buffer());
  expect("all_to_all", all,
         [&](auto i) { return value_of(i / count, (rank * count) + (i % count)); });
  world.gather(block.buffer(), all.buffer(), root);
  if (is_root) expect("gather", all, gathered);
  world.scatter(whole.buffer(), one.buffer(), root);
  expect("scatter", one, [&](auto i) { return value_of(root, (rank * count) + i); });
  world.broadcast(news.buffer(), root);
  expect("broadcast", news, [&](auto i) { return value_of(root, i); });
  world.barrier();
}

constexpr std::array<std::size_t, 4> counts{0, 1, 1001, 40'003};

}  // namespace

void Ranks::run(const std::function<void(const Runtime&, Communicator&)>& body) const {
  constexpr std::chrono::seconds patience{30};
  CommunicatorOptions bounded = communicator;
  bounded.timeout = communicator.timeout.value_or(patience);
  bounded.connect_timeout = patience;
  const Runtime first(runtime);
  const std::string token = first.create_root_token();
  std::mutex mutex;
  std::exception_ptr failure;
  std::latch joining(ranks);
  const auto be = [&](int rank) {
    // It outlives the handler, so that the cause is noted before the peers see this rank leave.
    std::optional<Communicator> world;
    try {
      const Runtime own = rank == 0 || shares_a_runtime ? first : Runtime(runtime);
      world = Communicator::from_token(own, token, rank, ranks, bounded);
      joining.arrive_and_wait();
      body(own, *world);
    } catch (...) {
      if (!world) joining.count_down();
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) threads.emplace_back(be, rank);
  threads.clear();
  if (failure) std::rethrow_exception(failure);
}

void check_collectives(const Ranks& job) {
  job.run([&job](const Runtime& runtime, Communicator& world) {
    for (const std::size_t count : counts) check_collectives(job, runtime, world, count);
  });
}

void check_messages(const Ranks& job) {
  job.run([&job](const Runtime& runtime, Communicator& world) {
    const int left = (world.rank() + world.size() - 1) % world.size();
    const int right = (world.rank() + 1) % world.size();
    for (const std::size_t count : counts) {
      const PlacedValues sent(job, runtime, world.rank(),
                              values(count, [&](auto i) { return value_of(world.rank(), i); }));
      PlacedValues got(job, runtime, world.rank(), Values(count));
      world.batch_send_receive(std::array{Send{sent.buffer(), right, 7}},
                               std::array{Receive{got.buffer(), left, 7}});
      require(got.read() == values(count, [&](auto i) { return value_of(left, i); }),
              fmt::format("a message of {} elements to arrive as it was sent", count));
    }
    world.barrier();
  });
}

}  // namespace plait::kit
