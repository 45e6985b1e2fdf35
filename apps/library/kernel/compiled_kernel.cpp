#include <chrono>
#include <mutex>

#include "apps/library/graph/graph_state.hpp"
#include "apps/library/kernel/placement.hpp"
#include "apps/library/kernel/signature.hpp"
#include "interfaces/collective/vocabulary.hpp"

namespace plait {
namespace detail {

/// A kernel as it is recorded for arguments of one kind.
struct RecordedKernel {
  RecordedKernel(const Runtime& runtime, const Kernel& kernel, const TileHints& hints,
                 const Placement& placement, std::span<const ArrayView> arguments)
      : graph(runtime), is_state(arguments.size()) {
    graph.set_cube_tile(hints.cube);
    graph.set_vector_tile(hints.vector);
    graph.set_split_k(hints.split_k);
    std::vector<bool> are_bools;
    for (const ArrayView& argument : arguments) are_bools.push_back(argument.is_bool);
    const std::shared_ptr<GraphState>& state = Access::shared_state(graph);
    const std::vector<Tensor> tensors = placement.declare(graph);
    for (const Recording::Argument& argument : record_call(state, kernel, tensors, are_bools)) {
      if (argument.is_written) is_state[placement.port_of(is_written.size())] = true;
      is_written.push_back(argument.is_written);
    }
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (placement.port_of(i) != i || is_state[i]) continue;
      ir::Graph& own = state->own_graph();
      ir::Storage& port = own.storages[own.root_of(Access::index_of(tensors[i]))];
      port.role = ir::Role::input;
      port.is_state = false;
    }
  }

  Graph graph;
  /// Both are by argument.
  std::vector<bool> is_written;
  std::vector<bool> is_state;
};

/// What a compiled graph's run takes.
struct PortBuffers {
  std::vector<ConstBuffer> inputs;
  std::vector<Buffer> outputs;
  std::vector<SizeValue> sizes;
};

struct KernelVariant {
  KernelVariant(const Runtime& runtime, RecordedKernel given, const CompileOptions& options,
                const Placement& placement)
      : recorded(std::move(given)), compiled(runtime, recorded.graph, options) {
    const std::vector<std::string> all = placement.size_names();
    for (const std::string& name : compiled.graph().size_names())
      sizes.emplace_back(name, std::ranges::find(all, name) - all.begin());
  }

  [[nodiscard]] PortBuffers buffers_for(const Placement& placement) const {
    placement.check_writes(recorded.is_written);
    placement.copy_in();
    PortBuffers buffers;
    const std::size_t count = recorded.is_state.size();
    buffers.inputs.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      if (placement.port_of(i) != i) continue;
      const Buffer buffer = placement.buffer_of(i);
      if (recorded.is_state[i]) {
        buffers.outputs.push_back(buffer);
      } else {
        buffers.inputs.emplace_back(buffer);
      }
    }
    const std::vector<std::int64_t> values = placement.size_values();
    buffers.sizes.reserve(sizes.size());
    for (const auto& [name, index] : sizes) {
      if (index < values.size()) buffers.sizes.push_back({name, values[index]});
    }
    return buffers;
  }

  RecordedKernel recorded;
  CompiledGraph compiled;
  /// Each with its place among the placement's.
  std::vector<std::pair<std::string, std::size_t>> sizes;
  std::uint64_t last_use = 0;
};

class KernelVariants {
 public:
  KernelVariants(Runtime own_runtime, Kernel own_kernel, CompileOptions own_options,
                 TileHints own_hints)
      : runtime(std::move(own_runtime)),
        kernel(std::move(own_kernel)),
        options(std::move(own_options)),
        hints(std::move(own_hints)) {}

  /// Calls `act(variant, buffers)`.
  template <class Act>
  void with(std::span<const ArrayView> arguments, bool keeps_results, Act act) {
    const Placement placement(kernel, arguments);
    const std::shared_ptr<KernelVariant> variant = find(placement, arguments);
    PortBuffers buffers = variant->buffers_for(placement);
    act(*variant, buffers);
    if (keeps_results) placement.copy_back(variant->recorded.is_written);
  }

  const Runtime runtime;
  const Kernel kernel;
  const CompileOptions options;
  const TileHints hints;

 private:
  static constexpr std::size_t most_variants = 256;

  /// The user's body runs with no lock held, so two threads may both record it.
  std::shared_ptr<KernelVariant> find(const Placement& placement,
                                      std::span<const ArrayView> arguments) {
    std::vector<std::int64_t> key = placement.key();
    std::unique_lock lock(mutex_);
    auto found = variants_.find(key);
    if (found == variants_.end()) {
      lock.unlock();
      for (std::size_t i = 0; i < arguments.size(); ++i)
        runtime.check(placement.buffer_of(placement.port_of(i)));
      auto variant = std::make_shared<KernelVariant>(
          runtime, RecordedKernel(runtime, kernel, hints, placement, arguments), options,
          placement);
      lock.lock();
      if (variants_.size() == most_variants) {
        variants_.erase(std::ranges::min_element(
            variants_, {}, [](const auto& entry) { return entry.second->last_use; }));
      }
      found = variants_.try_emplace(std::move(key), std::move(variant)).first;
    }
    found->second->last_use = ++uses_;
    return found->second;
  }

  std::mutex mutex_;
  std::map<std::vector<std::int64_t>, std::shared_ptr<KernelVariant>> variants_;
  std::uint64_t uses_ = 0;
};

}  // namespace detail

CompiledKernel::CompiledKernel(const Runtime& runtime, Kernel kernel, CompileOptions options,
                               TileHints hints)
    : variants_(std::make_shared<detail::KernelVariants>(runtime, std::move(kernel),
                                                         std::move(options), std::move(hints))) {}

std::vector<bool> CompiledKernel::run(Arguments arguments) const {
  std::vector<bool> is_written;
  variants_->with(arguments, true, [&](auto& variant, const auto& buffers) {
    variant.compiled.run(buffers.inputs, buffers.outputs, buffers.sizes);
    is_written = variant.recorded.is_written;
  });
  return is_written;
}

std::vector<bool> CompiledKernel::launch(CudaStream stream, Arguments arguments) const {
  std::vector<bool> is_written;
  variants_->with(arguments, true, [&](auto& variant, const auto& buffers) {
    variant.compiled.launch(stream, buffers.inputs, buffers.outputs, buffers.sizes);
    is_written = variant.recorded.is_written;
  });
  return is_written;
}

Timeline CompiledKernel::timeline(Arguments arguments) const {
  Timeline timeline;
  variants_->with(arguments, true, [&](auto& variant, const auto& buffers) {
    timeline = variant.compiled.timeline(buffers.inputs, buffers.outputs, buffers.sizes);
  });
  timeline.title = variants_->kernel.name;
  return timeline;
}

Graph CompiledKernel::graph(Arguments arguments) const {
  const detail::Placement placement(variants_->kernel, arguments);
  return detail::RecordedKernel(variants_->runtime, variants_->kernel, variants_->hints, placement,
                                arguments)
      .graph;
}

double CompiledKernel::time(Arguments arguments) const {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds patience{10};
  constexpr int least_runs = 2;
  Clock::duration best = Clock::duration::max();
  variants_->with(arguments, false, [&](auto& variant, auto& buffers) {
    if (!variant.compiled.tasks().empty())
      detail::refuse_call(variants_->kernel, "only a kernel with no collective can be timed");
    const Runtime& runtime = variants_->runtime;
    const std::vector<Buffer> given = buffers.outputs;
    std::vector<DeviceMemory> copies;
    for (Buffer& output : buffers.outputs) {
      const std::string device = runtime.devices()[static_cast<std::size_t>(output.device)];
      output.data = copies.emplace_back(runtime.allocate_on(device, bytes_of(output))).data();
    }
    const Clock::time_point until = Clock::now() + patience;
    for (int runs = 0; runs < least_runs || Clock::now() < until; ++runs) {
      for (std::size_t i = 0; i < given.size(); ++i) runtime.copy(given[i], buffers.outputs[i]);
      const Clock::time_point start = Clock::now();
      variant.compiled.run(buffers.inputs, buffers.outputs, buffers.sizes);
      best = std::min(best, Clock::now() - start);
    }
  });
  return std::chrono::duration<double>(best).count();
}

std::vector<double> CompiledKernel::tune(Arguments arguments,
                                         std::span<const TileHints> candidates) {
  constexpr int rounds = 3;
  if (candidates.empty()) detail::refuse_call(variants_->kernel, "tuning needs candidates");
  std::vector<CompiledKernel> kernels;
  for (const TileHints& hints : candidates)
    kernels.emplace_back(variants_->runtime, variants_->kernel, variants_->options, hints);
  std::vector seconds(kernels.size(), std::numeric_limits<double>::infinity());
  for (std::size_t turn = 0; turn < rounds * kernels.size(); ++turn) {
    double& own = seconds[turn % kernels.size()];
    own = std::min(own, kernels[turn % kernels.size()].time(arguments));
  }
  *this = kernels[std::ranges::min_element(seconds) - seconds.begin()];
  return seconds;
}

}  // namespace plait
