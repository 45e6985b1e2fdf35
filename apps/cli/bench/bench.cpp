#include "apps/cli/bench/bench.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "apps/cli/bench/sweep.hpp"
#include "apps/cli/failure.hpp"
#include "apps/cli/measure/plait_group.hpp"
#include "apps/cli/own_ranks.hpp"
#include "apps/cli/sizes.hpp"
#include "apps/library/parts.hpp"
#include "interfaces/host/text.hpp"

namespace plait {
namespace {

std::optional<Collective> parse_benchmark(const std::string& name) {
  if (is_word(name, ring_exchange_name)) return std::nullopt;
  try {
    return parse_collective(name);
  } catch (const Error& unknown) {
    refuse(fmt::format("{}, {}", unknown.what(), ring_exchange_name));
  }
}

Workload workload_of(const BenchOptions& options) {
  const Workload workload{parse_benchmark(options.collective), parse_type(options.type),
                          parse_op(options.op), options.root};
  if (workload.reducing() && is_bitwise(workload.op) && is_float(workload.type)) {
    refuse(fmt::format("the operation \"{}\" takes integers, not {}; choose a type with -d",
                       options.op, options.type));
  }
  return workload;
}

std::vector<std::size_t> sizes_of(const BenchOptions& options, const Workload& workload) {
  std::vector<std::size_t> sizes =
      size_series(options.min_bytes, options.max_bytes, options.step_factor);
  if (workload.collective == Collective::barrier) sizes = {0};
  return sizes;
}

void check_root(int root, int ranks) {
  if (root >= ranks) refuse(fmt::format("the root {} is not among ranks 0 to {}", root, ranks - 1));
}

/// Allocation would succeed, and the kernel would kill something when the pages are touched.
void check_memory(std::size_t bytes, int pairs) {
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > memory / 2 / pairs) {
    refuse(fmt::format("{} buffers of {} MiB do not fit in this machine's {} MiB; lower -e",
                       2 * pairs, bytes >> 20U, memory >> 20U));
  }
}

int run_rank(const BenchOptions& options, Workload workload,
             const std::vector<std::size_t>& sizes) {
  const Runtime runtime;
  Communicator world = Communicator::from_environment(runtime, options.communicator);
  workload.rank = world.rank();
  workload.ranks = world.size();
  check_root(workload.root, workload.ranks);

  const std::size_t bytes = std::max<std::size_t>(sizes.back(), 1);
  Arena arena = options.buffers == "shared" ? shared_arena(runtime, bytes) : private_arena(bytes);
  if (!options.device.empty()) arena.device = device_arena(runtime, options.device, bytes);
  std::optional<Communicator> usual;
  if (compares_with_automatic(options)) {
    CommunicatorOptions open = options.communicator;
    open.name = "automatic";
    open.algorithm = "NA";
    usual = Communicator::from_environment(runtime, open);
  }
  const std::size_t wrong =
      sweep(options, workload, sizes, PlaitGroup(world, usual ? *usual : world),
            usual ? std::optional(PlaitGroup(*usual)) : std::nullopt, arena);
  if (wrong != 0 && workload.rank == 0) {
    print_failure(fmt::format("{} gave {} wrong elements", options.collective, wrong));
  }
  // The launcher ends a job whose rank has failed, so no rank leaves before the report is out.
  world.barrier();
  return wrong == 0 ? 0 : exit_failed;
}

}  // namespace

int run_bench(const BenchOptions& options) {
  const Workload workload = workload_of(options);
  const std::vector<std::size_t> sizes = sizes_of(options, workload);
  if (!options.device.empty()) static_cast<void>(parts_for({}).devices().label(options.device));
  // The host keeps a copy of a device's buffers, and the reference device two more.
  const int copies = options.device.empty() ? 1 : 3;
  const bool has_layout = !options.topology.empty() || !options.rank_table.empty();
  if (!options.ranks && !has_layout && is_rank_of_a_job()) {
    check_memory(sizes.back(), copies);
    return run_rank(options, workload, sizes);
  }
  const OwnRanks ranks(options.ranks, options.topology, options.rank_table);
  check_root(workload.root, ranks.count());
  check_memory(sizes.back(), copies * ranks.count());
  return ranks.run(options.rank_arguments);
}

}  // namespace plait
