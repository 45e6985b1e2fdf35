#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plait/buffer.hpp"
#include "plait/export.hpp"
#include "plait/index.hpp"
#include "plait/runtime.hpp"
#include "plait/stream.hpp"
#include "plait/tensor.hpp"
#include "plait/timeline.hpp"
#include "plait/tuning.hpp"

namespace plait {

class Communicator;
struct Kernel;

namespace detail {
class CompiledState;
}  // namespace detail

/// Thread safety: a plain value.
struct InputOptions {
  /// The first extent is only the largest batch, and a run may bring fewer rows.
  bool batched = false;
  /// The matrix is in the blocked NZ layout. Only `matmul` reads such a tensor.
  bool nz = false;
};

/// Thread safety: a plain value.
struct SaveOptions {
  /// Large constants go to a safetensors file beside the graph file, whose name is that one's with
  /// `.safetensors` added. By default they do if they came from such a file, or would not fit.
  std::optional<bool> weights_file = {};
};

/// An input or output. Its buffer holds its elements in row-major order, with no gaps.
///
/// Thread safety: a plain value.
struct Port {
  std::string name;
  DataType type = DataType::fp32;
  /// Of the buffer, at the batch that was asked for, and with -1 for an extent that has a name. For
  /// NZ: ..., column blocks, padded rows, C0.
  Shape shape;
  bool batched = false;
  /// An output whose earlier contents count.
  bool accumulates = false;
  /// An output from `Graph::state`.
  bool is_state = false;
  /// Of the buffer, by name. The batch is the size `batch`.
  Sizes sizes = {};
};

/// Adds to `values` the sizes that these ports' buffers have if they have these shapes, as far as
/// those tell. The names are the ports' own. It does not check that the shapes fit.
PLAIT_API void find_sizes(std::span<const Port> ports, std::span<const Shape> shapes,
                          std::vector<SizeValue>& values);

/// Thread safety: a plain value.
struct OperatorInfo {
  std::string name;
  /// Its signature, and what it does.
  std::string help;
  /// How many tensors it takes; 0 for any number.
  std::size_t inputs = 0;
  /// The names of its inputs, and then of its attributes.
  std::vector<std::string> parameters = {};
};

/// Tensor operations, from named inputs to named outputs. Copies are handles to the same graph.
/// Whatever is refused throws `invalid_argument`, and leaves the graph as it was.
///
/// Thread safety: one thread at a time while it is built; then the const methods from any.
class PLAIT_API Graph {
 public:
  Graph();
  /// One that can also call the operators of the runtime's plugins.
  explicit Graph(const Runtime& runtime);
  // Declared so that a move copies, and no handle is ever empty.
  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = default;

  /// The graph as it is now, which another thread may use while this one grows.
  [[nodiscard]] Graph snapshot() const;

  /// Reads a binary or JSON graph file, and maps its weights file, if it has one.
  static Graph load(const std::filesystem::path& path);
  static Graph load(const std::filesystem::path& path, const Runtime& runtime);
  /// Writes JSON if the name ends in `.json`, and otherwise the binary form.
  void save(const std::filesystem::path& path, SaveOptions options = {}) const;

  /// An extent may have a name, as in `{"batch", "tokens", 768}`. Axes of one name agree.
  Tensor input(const std::string& name, DataType type, const Sizes& shape,
               InputOptions options = {});
  /// An output that comes with contents, such as a cache. The graph reads it, and may `write` it in
  /// place.
  Tensor state(const std::string& name, DataType type, const Sizes& shape);
  /// `start`, `start + step` and so on. With a step of 0, it turns a size into a tensor.
  Tensor arange(DataType type, const Size& count, const Size& start = 0, const Size& step = 1);
  /// These may be written in place.
  Tensor zeros(DataType type, const Sizes& shape);
  Tensor full(DataType type, const Sizes& shape, const Tensor::OrNumber& value);
  /// The values are copied, and saved with the graph.
  Tensor constant(ConstBuffer values, const Shape& shape);
  void output(const std::string& name, const Tensor& tensor);
  /// Adds `value` at `offset` to what the output `name`, of this shape, holds before the run.
  /// Several calls may name one output.
  void atomic_add(const std::string& name, const Sizes& shape, const Tensor& value,
                  const Sizes& offset);

  /// Has a run refused if this size is negative in it. The text says what must hold.
  void require(const Size& at_least_zero, const std::string& text);

  /// Makes a kernel a node. What it writes is a state, or a tensor such as `zeros` gives.
  void call(const Kernel& kernel, const std::vector<Tensor>& arguments);

  Tensor concat(const std::vector<Tensor>& parts, int axis);
  /// Zeros, with each part written at its offset, in order.
  Tensor assemble(const Sizes& shape, const std::vector<Tensor>& parts,
                  const std::vector<Sizes>& offsets);
  template <std::same_as<Shape> Offset>
  Tensor assemble(const Sizes& shape, const std::vector<Tensor>& parts,
                  const std::vector<Offset>& offsets) {
    return assemble(shape, parts, std::vector<Sizes>(offsets.begin(), offsets.end()));
  }

  /// As those of a `Communicator`, but a message must have all of the shape's elements. Nothing in
  /// a graph waits for a send, so their order cannot deadlock.
  void send(const Tensor& tensor, int destination, int tag = 0,
            const CollectiveOptions& options = {});
  Tensor receive(DataType type, const Sizes& shape, int source, int tag = 0,
                 const CollectiveOptions& options = {});

  /// For the operations added from now on; empty lets the tiling service choose. A cube tile is
  /// {m, k, n}. A vector tile is for the last axes, and has extent 1 on the others.
  void set_cube_tile(const Shape& tile);
  void set_vector_tile(const Shape& tile);
  void set_split_k(std::optional<bool> split);
  /// What timelines and traces call the operations added from now on. Empty lets Plait name them.
  void name_work(std::string label);

  /// In the order in which runs take them. With no `batch`, at the largest.
  [[nodiscard]] std::vector<Port> inputs(std::optional<std::int64_t> batch = {}) const;
  [[nodiscard]] std::vector<Port> outputs(std::optional<std::int64_t> batch = {}) const;

  /// Those that a run needs values for, sorted.
  [[nodiscard]] std::vector<std::string> size_names() const;
  /// Those that `Tensor::call` takes.
  [[nodiscard]] std::vector<OperatorInfo> operators() const;
  /// Has it take those of this runtime from now on.
  void use_operators_of(const Runtime& runtime);

  /// For people to read; the form of neither is fixed.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string graphviz() const;

  /// Computes the outputs element by element, at any stage of compiling. It is slow, and the
  /// reference for all else. The buffers are as for `CompiledGraph::run`. It refuses collectives.
  void interpret(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                 std::span<const SizeValue> sizes = {}) const;

 private:
  friend struct detail::Access;
  explicit Graph(std::shared_ptr<detail::GraphState> state) : state_(std::move(state)) {}
  std::shared_ptr<detail::GraphState> state_;
};

/// Threads of the host, such as OpenMP's. It calls `work` with 0 on the calling thread, with 1, 2
/// and so on on as many others as it likes, and returns when all have. Neither throws.
using Team = std::function<void(const std::function<void(int member)>& work)>;

/// Thread safety: a plain value.
struct CompileOptions {
  /// By default `default_passes(runtime)`.
  std::optional<std::vector<std::string>> passes = {};
  /// Whose buffers the tiles must fit: `host`, which is the device that runs them, `ascend910b` or
  /// `ascend950`.
  std::string profile = "host";
  /// How tiles are chosen: `host`, `reference` or a plugin's; by default as suits the profile.
  std::string strategy = {};
  /// The most threads that a run uses, the caller's included. 0 takes all that the runtime may
  /// have.
  int threads = 0;
  /// Fixes the order of atomic adds, so that every run gives the same bits.
  bool deterministic = false;

  /// The communicators of the graph's collectives, by the nodes' `group`.
  std::map<std::string, Communicator*> groups = {};
  /// Each group's gradients are split into buckets by the first of these that is given: each
  /// bucket's share of the bytes; each bucket's last gradient; this model's profile in the tuning
  /// folder; two buckets, cut nearest to 96.54 % of the bytes. All ranks must give the same.
  std::vector<double> split_percentages = {};
  Split split_indices = {};
  /// To take a split from here, compiling makes collective calls, and only rank 0's files count.
  std::filesystem::path tuning_folder = {};
  /// The most bytes of fused broadcasts.
  std::uint64_t broadcast_fusion_bytes = 524288000;
  /// Tuning mode: stand-ins replace the collectives, so the graph runs with no peers, and its
  /// results mean nothing. Each run writes when the gradients were ready into the tuning folder.
  bool tuning = false;

  /// It runs the tiles in place of the device threads. That pays if the host's threads spin between
  /// their own jobs, since the two kinds would compete for the cores.
  Team team = {};

  /// Where it runs: `cpu`, `cuda`, `reference` or a plugin's. Buffers of the host are copied there
  /// and back in each run.
  std::string device = "cpu";
  /// Lets a GPU round the operands of large fp32 matmuls to tf32, which has 10 bits of fraction.
  bool allow_tf32 = false;
};

/// One call that a compiled graph makes in each run.
///
/// Thread safety: a plain value.
struct TaskInfo {
  std::string collective;
  std::string group;
  /// The names of the nodes that it carries: several, if it is a bucket.
  std::vector<std::string> nodes = {};
  /// Of its input, or of what it receives, at the largest batch. An extent with a name counts as
  /// the group's size.
  std::uint64_t bytes = 0;
  /// The one stream that it needs. A stream's tasks run in order, and beside those of other
  /// streams.
  int stream = 0;
  /// How much of its communicator's scratch it uses.
  std::uint64_t workspace_bytes = 0;
  /// Empty, unless its node has `fusion` 2 and is a call of its own all the same.
  std::string unfused_because = {};
  /// Of an all-gather or an all-to-all: how many kernels may still write its input, or already read
  /// its result, while it runs.
  int bands = 0;
};

/// Plait's own, and those that the runtime's plugins have put among them.
PLAIT_API std::vector<std::string> default_passes(const Runtime& runtime);

/// What the runtime's graph optimizer takes, by the names of graph files.
PLAIT_API std::vector<std::string> supported_operations(const Runtime& runtime);

/// The graph after the passes, to look at, interpret or save. The given one does not change.
PLAIT_API Graph optimize(const Runtime& runtime, const Graph& graph,
                         const CompileOptions& options = {});

/// A graph's kernels, compiled once for all sizes, and its collectives, bound to links.
///
/// Thread safety: any method, from any thread; runs take turns. A run makes collective calls on the
/// graph's communicators, so no other thread may meanwhile.
class PLAIT_API CompiledGraph {
 public:
  CompiledGraph(const Runtime& runtime, const Graph& graph, const CompileOptions& options = {});
  CompiledGraph(CompiledGraph&& other) noexcept;
  CompiledGraph& operator=(CompiledGraph&& other) noexcept;
  ~CompiledGraph();

  /// Takes a buffer for each port. An output is aligned to its elements, and overlaps no other.
  /// `sizes` needs only those that the buffers' counts do not tell, as when one port has two names.
  /// Outside tuning mode, a repeat run allocates nothing. If it fails midway, so do the groups in
  /// which it had calls left to make.
  void run(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
           std::span<const SizeValue> sizes = {});
  /// Queues the same on a stream. Its collectives take their places among their communicators'
  /// calls now. The buffers must stay until it has ended, but the spans and the compiled graph need
  /// not.
  Event run(Stream& stream, std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
            std::span<const SizeValue> sizes = {});
  /// For the device `cuda`: queues the run on the caller's stream, which may be capturing a CUDA
  /// graph, and returns. A fault is thrown by a later launch or by `Runtime::synchronize`. But a
  /// run that needs the host, for a collective, a buffer or a branch, has ended when this returns.
  void launch(CudaStream stream, std::span<const ConstBuffer> inputs,
              std::span<const Buffer> outputs, std::span<const SizeValue> sizes = {});

  /// Runs it exactly once, as `run` does, and measures what each core works on. The device must be
  /// able to tell, as `cpu` is.
  Timeline timeline(std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                    std::span<const SizeValue> sizes = {});

  /// What runs: the graph after its passes.
  [[nodiscard]] Graph graph() const;
  [[nodiscard]] std::vector<TaskInfo> tasks() const;

 private:
  std::unique_ptr<detail::CompiledState> state_;
};

/// Finds the graph's best split in the real job; every rank calls it. It measures the gradients in
/// tuning mode, times the best candidates as `tune_split` does, and leaves the winner in the tuning
/// folder for the next compile. It runs the graph many times on these buffers.
PLAIT_API void tune(const Runtime& runtime, const Graph& graph, CompileOptions options,
                    std::span<const ConstBuffer> inputs, std::span<const Buffer> outputs,
                    std::span<const SizeValue> sizes = {});

}  // namespace plait
