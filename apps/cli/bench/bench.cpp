#include "apps/cli/bench/bench.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <future>
#include <utility>

#include "apps/cli/bench/benched_calls.hpp"
#include "apps/cli/bench/sweep.hpp"
#include "apps/cli/failure.hpp"
#include "apps/cli/launcher/job.hpp"
#include "apps/cli/own_ranks.hpp"
#include "apps/cli/sizes.hpp"
#include "apps/library/parts.hpp"
#include "platform/os/launcher.hpp"

namespace plait {
namespace {

/// What each rank does.
struct BenchJob {
  explicit BenchJob(BenchOptions given);

  /// `join` makes a communicator of all ranks. Returns the exit code.
  int run(const Runtime& runtime,
          const std::function<Communicator(const CommunicatorOptions&)>& join) const;

  BenchOptions options;
  BenchedCalls calls;
  std::vector<std::size_t> sizes;
};

BenchJob::BenchJob(BenchOptions given)
    : options(std::move(given)),
      calls(options),
      sizes(size_series(options.min_bytes, options.max_bytes,
                        options.step_factor.value_or(options.step_bytes ? 1 : 4),
                        parse_bytes(options.step_bytes.value_or("1M")))) {
  if (calls.is_barrier()) sizes = {0};
  if (options.cycles == 0 && (options.json || !options.json_path.empty()))
    refuse("the JSON comes at the end, which -N 0 never reaches; give a number of cycles");
  if (options.timeout_s > 0) options.communicator.timeout = std::chrono::seconds(options.timeout_s);
  if (options.step_bytes && options.step_factor > 1)
    options.ignored.emplace_back("-i is ignored: -f gives the steps");
  if (options.device.empty()) return;
  static_cast<void>(parts_for({}).devices().label(options.device));
  if (options.registration > 0)
    options.ignored.emplace_back("-R is ignored: --device says where the buffers lie");
  if (std::exchange(options.offset_elements, 0) > 0)
    options.ignored.emplace_back("-u is ignored: it shifts only buffers in the host's memory");
}

int BenchJob::run(const Runtime& runtime,
                  const std::function<Communicator(const CommunicatorOptions&)>& join) const {
  BenchRank rank{join(options.communicator)};
  calls.check_ranks(rank.world.size());
  if (compares_with_automatic(options)) {
    CommunicatorOptions open = options.communicator;
    open.name = "automatic";
    open.algorithm = "NA";
    rank.automatic = join(open);
  }
  const bool is_first = rank.world.rank() == 0;
  if (is_first) std::ranges::for_each(options.ignored, print_note);
  const std::size_t wrong = sweep(options, calls, sizes, runtime, rank);
  if (wrong != 0 && is_first)
    print_failure(fmt::format("{} gave {} wrong elements", options.collective, wrong));
  // The launcher ends a job whose rank has failed, so no rank leaves before the report is out.
  rank.world.barrier();
  return wrong == 0 ? 0 : exit_failed;
}

/// Allocation would succeed, and the kernel would kill something when the pages are touched.
void check_memory(const BenchJob& job, int ranks) {
  const std::size_t bytes = job.sizes.back() + job.options.most_offset_bytes();
  // The host keeps a copy of a device's buffers, and the reference device two more.
  const int pairs = job.options.device.empty() ? ranks : 3 * ranks;
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > memory / 2 / pairs) {
    refuse(fmt::format("{} buffers of {} MiB do not fit in this machine's {} MiB; lower -e",
                       2 * pairs, bytes >> 20U, memory >> 20U));
  }
}

int multiplied(int ranks, int factor) {
  if (ranks > most_local_ranks / factor)
    refuse(fmt::format("-t and -g make more than {} ranks on this machine", most_local_ranks));
  return ranks * factor;
}

std::string shared_token(const Runtime& runtime, Communicator& processes) {
  std::string token;
  if (processes.rank() == 0)
    token = runtime.create_root_token(read_launch().on_one_host ? Reach::host : Reach::network);
  std::array length{token.size()};
  processes.broadcast(length, 0);
  token.resize(length[0]);
  processes.broadcast(token, 0);
  return token;
}

/// A launcher has started the processes, so each rank of this one is a thread.
int run_threads(const BenchJob& job, const Runtime& runtime, int threads) {
  Communicator processes = Communicator::from_environment(runtime, {.name = "processes"});
  const int first = processes.rank() * threads;
  const int size = processes.size() * threads;
  // A token serves one communicator.
  std::vector<std::string> tokens{shared_token(runtime, processes)};
  if (compares_with_automatic(job.options)) tokens.push_back(shared_token(runtime, processes));
  const auto run_rank = [&](int rank) {
    auto token = tokens.begin();
    return job.run(runtime, [&](const CommunicatorOptions& options) {
      return Communicator::from_token(runtime, *token++, rank, size, options);
    });
  };
  std::vector<std::future<int>> ranks;
  for (int rank = first + 1; rank < first + threads; ++rank)
    ranks.push_back(std::async(std::launch::async, run_rank, rank));
  int code = run_rank(first);
  for (std::future<int>& rank : ranks) code = std::max(code, rank.get());
  return code;
}

}  // namespace

int run_bench(const BenchOptions& options) {
  const BenchJob job(options);
  const int per_process = multiplied(options.threads.value_or(1), options.devices.value_or(1));
  const bool has_layout = !options.topology.empty() || !options.rank_table.empty();
  if (!options.ranks && !has_layout && is_rank_of_a_job()) {
    check_memory(job, per_process);
    const Runtime runtime;
    if (per_process > 1) return run_threads(job, runtime, per_process);
    return job.run(runtime, [&](const CommunicatorOptions& settings) {
      return Communicator::from_environment(runtime, settings);
    });
  }
  if (has_layout && per_process > 1)
    refuse("--topology and --rank-table give all ranks, so -t and -g must be 1");
  std::optional<int> count = options.ranks;
  if (options.threads || options.devices) count = multiplied(count.value_or(1), per_process);
  const OwnRanks ranks(count, options.topology, options.rank_table);
  job.calls.check_ranks(ranks.count());
  check_memory(job, ranks.count());
  if (ranks.count() == 1 && !options.ranks && !has_layout)
    print_note("with no launcher this is one rank, as in nccl-tests; -g 2 starts two");
  return ranks.run(options.rank_arguments);
}

}  // namespace plait
