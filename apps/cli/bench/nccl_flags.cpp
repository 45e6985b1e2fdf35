#include "apps/cli/bench/nccl_flags.hpp"

#include <fmt/format.h>

#include <limits>
#include <string>

#include "apps/cli/flag_checks.hpp"
#include "apps/cli/launcher/job.hpp"
#include "interfaces/collective/vocabulary.hpp"

namespace plait {
namespace {

/// As with getopt, the last of a repeated flag counts.
CLI::Option* nccl_flag(CLI::Option* flag, const char* group) {
  return flag->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)->group(group);
}

void add_flags_with_a_meaning(CLI::App& command, BenchOptions& options) {
  const auto text = [&](const char* names, auto& value, const std::string& help) {
    return nccl_flag(command.add_option(names, value, help), "As in nccl-tests")
        ->check(refuse_empty);
  };
  const auto number = [&](const char* names, auto& value, const char* help, int least,
                          int most = std::numeric_limits<int>::max()) {
    return text(names, value, help)->transform(whole_number(least, most));
  };
  number("-t,--nthreads", options.threads, "Multiplies the ranks", 1, most_local_ranks);
  number("-g,--ngpus", options.devices, "So does this; with no --ranks or launcher, from 1", 1,
         most_local_ranks);
  text("-b,--minbytes", options.min_bytes, "The first size, as in 4K (default: 16)");
  text("-e,--maxbytes", options.max_bytes, "The last size (default: 64M)");
  number("-f,--stepfactor", options.step_factor, "The ratio of one size to the last (default: 4)",
         1);
  text("-i,--stepbytes", options.step_bytes, "Or what is added to it (with -f 1, default: 1M)");
  text("-d,--datatype", options.type,
       fmt::format("{}, half, float, double, bfloat16 or all (default: fp32)",
                   fmt::join(type_names, ", ")));
  text("-o,--op", options.op, fmt::format("{} or all (default: sum)", fmt::join(op_names, ", ")));
  text("-r,--root", options.root, "A rank, or all (default: 0)");
  number("-n,--iters", options.iterations, "Timed iterations for a size (default: by time)", 1);
  number("-w,--warmup_iters", options.warmup_iterations, "Untimed ones before them (default: 1)",
         0);
  number("-m,--agg_iters", options.calls_per_iteration, "Calls in an iteration (default: 1)", 1);
  number("-N,--run_cycles", options.cycles, "Runs of it all; 0 is for ever (default: 1)", 0);
  number("-c,--check", options.checks, "Checked calls for a size (default: 1)", 0);
  number("-a,--average", options.average,
         "Whose time counts: 0 rank 0's, 1 the mean, 2 the least, 3 the most (default: 3)", 0, 3);
  number("-z,--blocking", options.blocking,
         "Wait 0 after all calls, 1 after each with a barrier, 2 after each, 3 after each "
         "iteration (default: 2, or 0 with -m or -C)",
         0, 3);
  number("-C,--report_cputime", options.times_issuing, "1 times only the queuing of calls", 0, 1);
  number("-T,--timeout", options.timeout_s, "Fail if a call takes more seconds than this", 0);
  number("-R,--local_register", options.registration, "1 and 2 are --buffers shared", 0, 2)
      ->excludes("--buffers");
  number("-u,--unalign", options.offset_elements, "Buffers start this many elements into a page",
         0);
  number("-S,--report_timestamps", options.timestamps, "1 adds the time of day to each row", 0, 1);
  number("-M,--memory,--memory_report", options.reports_memory, "1 reports the peak memory", 0, 1);
  text("-J,--output_file", options.json_path, "Also write the JSON to this file");
}

void add_ignored_flags(CLI::App& command, BenchOptions& options) {
  const auto ignore = [&](const std::string& names, const char* reason) {
    const auto note = [&options, names, reason](const std::string& /*value*/) {
      options.ignored.push_back(fmt::format("{} is ignored: {}", names.substr(0, 2), reason));
    };
    nccl_flag(command.add_option_function<std::string>(names, note), "Accepted and ignored")
        ->type_name("INT")
        ->transform(whole_number(0));
  };
  ignore("-p,--parallel_init", "ranks always start in parallel");
  ignore("-G,--cudagraph", "calls are not captured in CUDA graphs");
  ignore("-y,--stream_null", "calls are not queued on CUDA's streams");
  ignore("-I,--per_iter_timing", "it times CUDA events; --trace FILE shows each call's time");
  ignore("-K,--per_iter_skip", "it belongs to -I");
  ignore("-U,--tuning", "each row names its algorithm anyway");
  ignore("-x,--cta_policy", "it sets how NCCL uses a GPU's cores");
  ignore("-V,--device_cta_count", "it sets how NCCL uses a GPU's cores");
  ignore("-D,--device_implementation", "it chooses among NCCL's kernels; see --algo");
  ignore("-H,--host_rma_implementation", "it chooses NCCL's one-sided calls; see --algo");
}

}  // namespace

void add_nccl_flags(CLI::App& command, BenchOptions& options) {
  add_flags_with_a_meaning(command, options);
  add_ignored_flags(command, options);
}

}  // namespace plait
