#include "apps/cli/soak/random_calls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "apps/cli/failure.hpp"
#include "apps/cli/measure/plait_group.hpp"

namespace plait {
namespace {

constexpr int longest_burst = 6;
constexpr std::size_t most_bytes = std::size_t{4} << 20U;

/// Unlike the standard distributions, this is the same with every library.
int below(std::mt19937_64& random, std::size_t limit) { return static_cast<int>(random() % limit); }
bool one_in(std::mt19937_64& random, std::size_t times) { return below(random, times) == 0; }

std::string describe(const Trial& trial) {
  const Workload& work = trial.workload();
  return fmt::format("{} of {} {}{}{}{} on {} ranks",
                     work.collective ? name_of(*work.collective) : ring_exchange_name,
                     trial.layout().whole, name_of(work.type),
                     work.reducing() ? fmt::format(", {}", name_of(work.op)) : "",
                     work.rooted() ? fmt::format(", root {}", work.root) : "",
                     trial.in_place() ? ", in place" : "", work.ranks);
}

}  // namespace

RandomCalls::RandomCalls(const Runtime& runtime, Communicator& world, int seed)
    : world_(world),
      shared_(seed),
      own_(shared_() + world.rank()),
      streams_{Stream(runtime), Stream(runtime)} {
  for (int call = 0; call < longest_burst; ++call)
    arenas_.push_back({private_arena(most_bytes), shared_arena(runtime, most_bytes)});
  split();
}

std::size_t RandomCalls::make(int calls) {
  std::size_t wrong = 0;
  while (calls > 0) {
    if (one_in(shared_, 500)) split();
    const int burst = std::min(calls, 1 + below(shared_, longest_burst));
    wrong += make_burst(burst);
    calls -= burst;
  }
  return wrong;
}

void RandomCalls::split() {
  const int color = below(own_, 2);
  part_ = world_.split(color, below(own_, world_.size()));
}

std::size_t RandomCalls::make_burst(int calls) {
  std::vector<Trial> trials;
  trials.reserve(calls);
  for (int call = 0; call < calls; ++call) {
    Communicator& group = one_in(shared_, 4) ? *part_ : world_;
    const Workload workload = draw_workload(group);
    const bool in_place = one_in(shared_, 2) && workload.has_in_place_form();
    const Arena& arena = arenas_[call][below(own_, 2)];
    trials.emplace_back(workload, pattern_for(workload), arena, draw_bytes(),
                        in_place ? Placement::in_place : Placement::apart);
    // Most delays outlast a peer's spinning, some its yielding, and a few make it report a stall.
    if (one_in(own_, 200)) {
      std::this_thread::sleep_for(
          std::chrono::microseconds(one_in(own_, 500) ? 150'000 : 1 << below(own_, 12)));
    }
    issue(group, trials.back(), call);
  }
  for (Stream& stream : streams_) stream.synchronize();

  std::size_t all_wrong = 0;
  for (const Trial& trial : trials) {
    ++calls_made_;
    const std::size_t wrong = trial.count_wrong();
    if (wrong != 0) {
      print_failure(fmt::format("rank {}: call {} ({}) gave {} wrong elements", world_.rank(),
                                calls_made_, describe(trial), wrong));
    }
    all_wrong += wrong;
  }
  return all_wrong;
}

Workload RandomCalls::draw_workload(const Communicator& group) {
  Workload workload{.collective = {}, .rank = group.rank(), .ranks = group.size()};
  if (!one_in(shared_, 8))
    workload.collective = static_cast<Collective>(below(shared_, collective_names.size()));
  workload.type = static_cast<DataType>(below(shared_, type_names.size()));
  do {
    workload.op = static_cast<Op>(below(shared_, op_names.size()));
  } while (is_bitwise(workload.op) && is_float(workload.type));
  workload.root = below(shared_, group.size());
  return workload;
}

std::size_t RandomCalls::draw_bytes() {
  const std::size_t limit = one_in(shared_, 200)  ? most_bytes
                            : one_in(shared_, 10) ? most_bytes / 16
                                                  : most_bytes / 512;
  return below(shared_, (limit >> below(shared_, 8)) + 1);
}

Pattern& RandomCalls::pattern_for(const Workload& workload) {
  const auto op = workload.reducing() ? std::optional(workload.op) : std::nullopt;
  return patterns_.try_emplace({workload.ranks, workload.type, op}, workload).first->second;
}

void RandomCalls::issue(Communicator& group, const Trial& trial, int tag) {
  const CallOptions how = one_in(own_, 2) ? CallOptions() : CallOptions(streams_[below(own_, 2)]);
  const Workload& work = trial.workload();
  if (work.collective) {
    PlaitGroup(group, how).with_call(trial, [](auto call) { call(); });
    return;
  }
  // Exchanges on different streams may overtake each other, so each of a burst has its own tag.
  const std::array sends{Send{trial.input(), work.next_rank(), tag}};
  const std::array receives{
      Receive{trial.output(), one_in(own_, 4) ? any_rank : work.previous_rank(), tag}};
  group.batch_send_receive(sends, receives, how);
}

}  // namespace plait
