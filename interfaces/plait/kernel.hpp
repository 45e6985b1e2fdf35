#pragma once

// Kernels that users write. docs/kernels.md explains the language.

#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plait/graph.hpp"
#include "plait/index.hpp"

namespace plait {

namespace detail {
class KernelVariants;
}  // namespace detail

// Comparisons of run-time integers give 1 or 0. `==` only says whether two are the same expression.
inline Size operator>(const Size& a, const Size& b) { return Size::max(Size::min(a - b, 1), 0); }
inline Size operator<(const Size& a, const Size& b) { return b > a; }
inline Size operator>=(const Size& a, const Size& b) { return a + 1 > b; }
inline Size operator<=(const Size& a, const Size& b) { return b >= a; }
inline Size are_equal(const Size& a, const Size& b) { return Size::min(a >= b, b >= a); }

/// For a range-based `for`. The body runs twice while it is recorded, and is refused if it does
/// something else the second time, or is left by `break` or `return`.
///
/// Thread safety: like its graph.
class PLAIT_API Loop {
 public:
  struct Iterator {
    Loop* loop;
    std::optional<Size> index;

    Size operator*() const { return index.value_or(0); }
    void operator++() { index = loop->next(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !index; }
  };

  Loop(Loop&& other) noexcept;
  Loop& operator=(Loop&&) = delete;
  ~Loop();

  /// The index, as long as the body is to be recorded.
  std::optional<Size> next();
  Iterator begin() { return {this, next()}; }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class KernelBuilder;
  struct State;
  explicit Loop(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

/// What a kernel's body records with. Of a graph's methods, it takes all but those for ports.
///
/// Thread safety: one thread at a time.
class PLAIT_API KernelBuilder : public Graph {
 public:
  /// Trips in order, as with Python's `range`.
  Loop loop(const Size& start, const Size& stop, const Size& step = 1, SourceLine line = {});
  Loop loop(const Size& stop, SourceLine line = {}) { return loop(0, stop, 1, line); }
  /// Trips in any order, on all cores. None may touch what another writes.
  Loop parallel(const Size& start, const Size& stop, const Size& step = 1, SourceLine line = {});
  Loop parallel(const Size& stop, SourceLine line = {}) { return parallel(0, stop, 1, line); }

  /// The body takes effect if the condition is not 0.
  void when(const Size& condition, const std::function<void()>& body, SourceLine line = {});
  /// It would be the answer of `==`; use `are_equal`.
  template <std::same_as<bool> Truth>
  void when(Truth, const std::function<void()>&) = delete;
  /// Names the body's work in timelines and traces.
  void label(const std::string& name, const std::function<void()>& body);

  /// Adds in any order, also from parallel trips.
  void atomic_add(const Window& destination, const Tensor::OrNumber& value);
  void atomic_add(const Tensor& destination, const Tensor::OrNumber& value, SourceLine line = {}) {
    atomic_add(destination[Indices({Ellipsis()}, line)], value);
  }

  // For a language whose blocks are no functions.
  void begin_when(const Size& condition, SourceLine line = {});
  void end_when();
  /// Returns the label that held before.
  std::string set_label(std::string name);
  /// It gives the user's `file:line`, whenever an operation is added.
  void find_lines_with(std::function<std::string()> find);

 private:
  friend struct detail::Access;
  explicit KernelBuilder(const Graph& graph) : Graph(graph) {}
  Loop begin_loop(bool is_parallel, const Size& start, const Size& stop, const Size& step,
                  SourceLine line);
};

/// An axis for each of whose sizes the kernel is compiled again.
inline constexpr std::nullopt_t each_size = std::nullopt;

/// A function that reads and writes its tensors in place.
///
/// Thread safety: a plain value.
struct Kernel {
  struct Parameter {
    /// All its axes are `each_size`.
    Parameter(const char* own_name) : name(own_name) {}
    /// An axis has a name, and then any size; an expression of names; a number; or `each_size`.
    Parameter(std::string own_name, std::vector<std::optional<Size>> own_axes)
        : name(std::move(own_name)), axes(std::move(own_axes)) {}

    std::string name;
    std::optional<std::vector<std::optional<Size>>> axes;
  };
  using Body = std::function<void(KernelBuilder&, const std::vector<Tensor>&)>;

  Kernel(std::string own_name, std::vector<Parameter> own_parameters, Body own_body,
         SourceLine where = {})
      : name(std::move(own_name)),
        parameters(std::move(own_parameters)),
        body(std::move(own_body)),
        line(std::string(where.file) + ':' + std::to_string(where.number)) {}

  std::string name;
  std::vector<Parameter> parameters;
  Body body;
  std::string line;
};

/// A kernel's argument: elements in memory that the caller owns.
///
/// Thread safety: a plain value.
struct PLAIT_API ArrayView {
  ArrayView() = default;
  /// `strides` count elements; none means row-major. Refuses a view that leaves the buffer.
  ArrayView(ConstBuffer memory, Shape extents, const Shape& strides = {});
  template <std::convertible_to<Buffer> Memory>
  ArrayView(Memory&& memory, Shape extents, const Shape& strides = {})
      : ArrayView(ConstBuffer(Buffer(std::forward<Memory>(memory))), std::move(extents), strides) {
    is_writable = true;
  }

  const void* data = nullptr;
  DataType type = DataType::fp32;
  Shape shape;
  /// One for each axis, of any sign.
  Shape byte_strides;
  bool is_writable = false;
  /// It is uint8, and holds only 0 and 1.
  bool is_bool = false;
  DeviceId device = DeviceId::cpu;
};

/// What holds at a kernel's start, as if it had called `set_cube_tile` and its like.
///
/// Thread safety: a plain value.
struct TileHints {
  Shape cube = {};
  Shape vector = {};
  std::optional<bool> split_k = {};
};

/// A kernel, which is recorded and compiled when a call brings types, strides or `each_size`
/// extents of a new kind. It keeps the 256 that were used last.
///
/// Thread safety: any method but `tune`, from any thread.
class PLAIT_API CompiledKernel {
 public:
  using Arguments = std::span<const ArrayView>;

  CompiledKernel(const Runtime& runtime, Kernel kernel, CompileOptions options = {},
                 TileHints hints = {});

  /// Says which arguments it writes.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::vector<bool> run(Arguments arguments) const;
  void operator()(std::initializer_list<ArrayView> arguments) const { run(arguments); }
  /// The same, as `CompiledGraph::launch` does it.
  // NOLINTNEXTLINE(modernize-use-nodiscard)
  std::vector<bool> launch(CudaStream stream, Arguments arguments) const;
  /// One run, measured.
  [[nodiscard]] Timeline timeline(Arguments arguments) const;

  /// As it is recorded for such arguments. Those that it writes are states, and the others inputs.
  [[nodiscard]] Graph graph(Arguments arguments) const;

  /// The seconds that a run takes, at best. It works on copies of the arguments that it writes.
  [[nodiscard]] double time(Arguments arguments) const;
  /// Times the candidates in turns, and keeps the best. Returns the seconds of each.
  std::vector<double> tune(Arguments arguments, std::span<const TileHints> candidates);

 private:
  std::shared_ptr<detail::KernelVariants> variants_;
};

}  // namespace plait
