// `plait.Graph` and `plait.CompiledGraph`.

#include "apps/python/core/graph.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <mutex>

#include "apps/python/core/card.hpp"
#include "apps/python/core/errors.hpp"
#include "apps/python/core/gil.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/graph_call.hpp"
#include "apps/python/core/graph_groups.hpp"
#include "apps/python/core/openmp_team.hpp"
#include "apps/python/core/options.hpp"
#include "apps/python/core/runtime.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

using GraphClass = nb::class_<Graph>;

/// A graph that has been given no device is compiled again when arrays on a card first come.
class CardVersion {
 public:
  CardVersion(const Graph& graph, const CompileOptions& options)
      : graph_(graph), options_(for_card(options)) {}

  /// In the groups' turn, and without the GIL.
  CompiledGraph& get(const Runtime& runtime) {
    const std::scoped_lock lock(mutex_);
    if (!compiled_) compiled_.emplace(runtime, graph_, options_);
    return *compiled_;
  }

 private:
  Graph graph_;
  CompileOptions options_;
  std::mutex mutex_;
  std::optional<CompiledGraph> compiled_;
};

struct Compiled {
  const Runtime& runtime;
  GraphGroups groups;
  CompiledGraph compiled;
  std::unique_ptr<CardVersion> on_card;
  GraphCall call;
  /// Its threads are not in a forked child.
  pid_t process = ::getpid();
};

/// What `make` returns, without the GIL.
template <class Make>
auto made_without_gil(Make make) {
  std::optional<decltype(make())> made;
  without_gil([&] { made.emplace(make()); });
  return *std::move(made);
}

/// What the keywords of `compile` say.
struct Compiling {
  const Runtime& runtime;
  CompileOptions options;
  /// Whether they name no device.
  bool follows_arguments = false;
  GraphGroups groups;

  /// Calls `act(options)` in the groups' turn, since it may make collective calls. It must not
  /// have the GIL.
  void in_turn(const std::function<void(const CompileOptions&)>& act) {
    groups.in_turn([&] {
      options.groups = groups.communicators();
      act(options);
    });
  }

  template <class Made, class Make>
  Made make(Make make_with) {
    std::optional<Made> made;
    without_gil([&] { in_turn([&](const CompileOptions& all) { made.emplace(make_with(all)); }); });
    return std::move(made).value();
  }
};

Split split_of(nb::handle indices) {
  Split split;
  for (const std::int64_t index : integers_of(indices, "split_indices"))
    split.push_back(static_cast<int>(std::clamp<std::int64_t>(index, INT_MIN, INT_MAX)));
  return split;
}

/// Binds `act(graph, compiling, ...)`, with the options as the last parameters.
template <class Result, class... Own, class... Parameters>
void bind_compiling(GraphClass& type, const char* name,
                    Result (*act)(const Graph&, Compiling&, Own...), const char* text,
                    const Parameters&... parameters) {
  const CompileOptions usual;
  type.def(
      name,
      [act](const Graph& self, Own... own, std::optional<std::vector<std::string>> passes,
            std::string profile, const std::optional<std::string>& strategy, int threads,
            bool deterministic, bool openmp, nb::handle groups,
            const std::optional<std::vector<double>>& percentages, nb::handle indices,
            nb::handle folder, nb::handle broadcast_bytes, bool tuning,
            const std::optional<std::string>& device, bool allow_tf32) {
        Compiling how{
            process_runtime(),
            {.passes = std::move(passes),
             .profile = std::move(profile),
             .strategy = strategy.value_or(""),
             .threads = threads,
             .deterministic = deterministic,
             .split_percentages = percentages.value_or(std::vector<double>()),
             .split_indices = split_of(indices),
             .tuning_folder = folder.is_none() ? "" : path_of(folder, "tuning_folder"),
             .broadcast_fusion_bytes = count_of(broadcast_bytes, "broadcast_fusion_bytes"),
             .tuning = tuning,
             .team = openmp ? openmp_team() : Team(),
             .device = device.value_or("cpu"),
             .allow_tf32 = allow_tf32},
            !device,
            GraphGroups(groups)};
        if (device == "cuda") how.options = for_card(how.options);
        return act(self.snapshot(), how, own...);
      },
      parameters..., "passes"_a = nb::none(), nb::kw_only(), "profile"_a = usual.profile,
      "strategy"_a = nb::none(), "threads"_a = 0, "deterministic"_a = false, "openmp"_a = false,
      "groups"_a = nb::none(), "split_percentages"_a = nb::none(), "split_indices"_a = nb::none(),
      "tuning_folder"_a = nb::none(), "broadcast_fusion_bytes"_a = usual.broadcast_fusion_bytes,
      "tuning"_a = false, "device"_a = nb::none(), "allow_tf32"_a = false, text);
}

Graph optimized(const Graph& self, Compiling& how) {
  return how.make<Graph>([&](const auto& options) { return optimize(how.runtime, self, options); });
}

Compiled compile(const Graph& self, Compiling& how) {
  auto compiled = how.make<CompiledGraph>(
      [&](const auto& options) { return CompiledGraph(how.runtime, self, options); });
  GraphCall call(compiled.graph());
  return {how.runtime, std::move(how.groups), std::move(compiled),
          how.follows_arguments ? std::make_unique<CardVersion>(self, how.options) : nullptr,
          std::move(call)};
}

void tune_on(const Graph& self, Compiling& how, const std::vector<nb::object>& arrays) {
  GraphCall call(self);
  call(nb::borrow<nb::args>(nb::tuple(nb::cast(arrays))), nb::borrow<nb::kwargs>(nb::dict()),
       [&](const GraphCall::Arguments& given) {
         if (given.card) how.runtime.synchronize(given.card->stream);
         if (given.card && how.follows_arguments) how.options = for_card(how.options);
         how.in_turn([&](const auto& options) {
           tune(how.runtime, self, options, given.inputs, given.outputs, given.sizes);
         });
       });
}

/// With a `timeline`, it measures.
GraphCall::Run runner_of(Compiled& self, Timeline* timeline = nullptr) {
  if (self.process != ::getpid())
    refuse_value("the graph was compiled before this process was forked; compile it here");
  return [&self, timeline](const GraphCall::Arguments& given) {
    const auto run = [&] {
      const auto& [inputs, outputs, sizes, card] = given;
      CompiledGraph& graph = card && self.on_card ? self.on_card->get(self.runtime) : self.compiled;
      if (timeline != nullptr) {
        if (card) self.runtime.synchronize(card->stream);
        *timeline = graph.timeline(inputs, outputs, sizes);
      } else if (card) {
        graph.launch(card->stream, inputs, outputs, sizes);
        end_launch(self.runtime, *card);
      } else {
        graph.run(inputs, outputs, sizes);
      }
    };
    self.groups.in_turn(std::cref(run));
  };
}

Timeline timeline_of(Compiled& self, const nb::args& arrays, const nb::kwargs& keywords) {
  Timeline timeline;
  self.call(arrays, keywords, runner_of(self, &timeline));
  return timeline;
}

nb::object call(Compiled& self, const nb::args& arrays, const nb::kwargs& keywords) {
  return self.call(arrays, keywords, runner_of(self));
}

void run_at(Compiled& self, const std::vector<std::uintptr_t>& addresses,
            const std::vector<std::int64_t>& sizes, std::optional<std::uintptr_t> stream) {
  self.call.at(addresses, sizes,
               stream ? std::optional(CudaStream{std::bit_cast<void*>(*stream)}) : std::nullopt,
               runner_of(self));
}

Timeline timeline_at(Compiled& self, const std::vector<std::uintptr_t>& addresses,
                     const std::vector<std::int64_t>& sizes) {
  Timeline timeline;
  self.call.at(addresses, sizes, std::nullopt, runner_of(self, &timeline));
  return timeline;
}

nb::object interpret(const Graph& self, const nb::args& arrays, const nb::kwargs& keywords) {
  const Graph now = self.snapshot();
  return GraphCall(now)(arrays, keywords, [&](const GraphCall::Arguments& given) {
    now.interpret(given.inputs, given.outputs, given.sizes);
  });
}

Tensor input(Graph& self, const std::string& name, nb::handle dtype, nb::handle shape, bool batched,
             bool nz) {
  return read_as(dtype, self.input(name, type_of(dtype), sizes_of(shape, "shape"), {batched, nz}));
}

Tensor constant(Graph& self, nb::handle values) {
  const Array array = borrow_array(values, Use::read, "values");
  Buffer elements(array.data, array.count, type_of(array, "values"));
  std::vector<std::byte> copy(array.card ? array.count * size_of(elements.type) : 0);
  if (array.card) {
    elements.data = copy.data();
    const Runtime& runtime = process_runtime();
    without_gil([&] { copy_from_card(runtime, array, elements); });
  }
  const Tensor bytes = self.constant(elements, array.shape);
  return array.element.kind == Element::Kind::boolean ? bytes.not_equal(0) : bytes;
}

void atomic_add(Graph& self, const std::string& name, nb::handle shape, const Tensor& value,
                nb::handle offset) {
  self.atomic_add(name, sizes_of(shape, "shape"), value,
                  offset.is_none() ? Sizes(value.sizes().size()) : sizes_of(offset, "offset"));
}

Tensor assemble(Graph& self, nb::handle shape, const std::vector<Tensor>& parts,
                const nb::iterable& offsets) {
  std::vector<Sizes> places;
  for (const nb::handle offset : offsets) places.push_back(sizes_of(offset, "an offset"));
  return self.assemble(sizes_of(shape, "shape"), parts, places);
}

void bind_building(GraphClass& type) {
  type.def(nb::init<>());
  type.def("input", input, "name"_a, "dtype"_a, "shape"_a, nb::kw_only(), "batched"_a = false,
           "nz"_a = false,
           "An extent may be a name, which takes any value. If it is batched, a call may bring "
           "fewer rows than shape[0].");
  type.def(
      "state",
      [](Graph& self, const std::string& name, nb::handle dtype, nb::handle shape) {
        return self.state(name, type_of(dtype), sizes_of(shape, "shape"));
      },
      "name"_a, "dtype"_a, "shape"_a,
      "An array that each call brings by name, and that the graph may write in place.");
  type.def(
      "arange",
      [](Graph& self, nb::handle count, nb::handle start, nb::handle step, nb::handle dtype) {
        return read_as(dtype, self.arange(type_of(dtype), size_from(count, "count"),
                                          size_from(start, "start"), size_from(step, "step")));
      },
      "count"_a, nb::kw_only(), "start"_a = 0, "step"_a = 1, "dtype"_a = "int64");
  type.def("constant", constant, "values"_a, "A copy of an array, which is saved with the graph.");
  type.def("output", &Graph::output, "name"_a, "tensor"_a);
  type.def("atomic_add", atomic_add, "name"_a, "shape"_a, "value"_a, "offset"_a = nb::none(),
           "Adds value at offset to what the output of this name and shape holds before the call.");
  type.def("concat", &Graph::concat, "parts"_a, "axis"_a = 0);
  type.def("assemble", assemble, "shape"_a, "parts"_a, "offsets"_a,
           "Zeros, with each part written at its offset, in order.");
  type.def(
      "set_cube_tile",
      [](Graph& self, nb::handle tile) { self.set_cube_tile(integers_of(tile, "tile")); },
      "tile"_a.none(), "(m, k, n) for the matmuls added from now on; None lets Plait choose.");
  type.def(
      "set_vector_tile",
      [](Graph& self, nb::handle tile) { self.set_vector_tile(integers_of(tile, "tile")); },
      "tile"_a.none(), "For the last axes of the operations added from now on.");
  type.def("set_split_k", &Graph::set_split_k, "split"_a.none());
  type.def("name_work", &Graph::name_work, "label"_a,
           "What timelines and traces call the operations added from now on.");
  type.def(
      "require",
      [](Graph& self, nb::handle at_least_zero, const std::string& text) {
        self.require(size_from(at_least_zero, "at_least_zero"), text);
      },
      "at_least_zero"_a, "text"_a, "Has a run refused if this size is negative in it.");
}

nb::tuple shape_of_port(const Port& port) {
  Sizes sizes = port.sizes;
  if (port.batched && port.shape[0] >= 0) sizes[0] = port.shape[0];
  return tuple_of(sizes);
}

void bind_port(nb::module_& module) {
  nb::class_<Port>(module, "Port", "An input or output, at the largest batch.")
      .def_prop_ro("name", [](const Port& self) { return decoded(self.name); })
      .def_prop_ro("dtype", [](const Port& self) { return dtype_name(self.type); })
      .def_prop_ro("shape", shape_of_port)
      .def_ro("batched", &Port::batched)
      .def_ro("is_state", &Port::is_state)
      .def_ro("accumulates", &Port::accumulates)
      .def("__repr__", [](const Port& self) {
        return nb::str("<plait.Port {!r} {} {}>")
            .format(decoded(self.name), dtype_name(self.type), shape_of_port(self));
      });
}

void bind_task(nb::module_& module) {
  nb::class_<TaskInfo>(module, "Task", "One call that a compiled graph makes in each run.")
      .def_ro("collective", &TaskInfo::collective)
      .def_prop_ro("group", [](const TaskInfo& self) { return decoded(self.group); })
      .def_prop_ro("nodes",
                   [](const TaskInfo& self) {
                     nb::list names;
                     for (const std::string& name : self.nodes) names.append(decoded(name));
                     return names;
                   })
      .def_ro("bytes", &TaskInfo::bytes)
      .def_ro("stream", &TaskInfo::stream)
      .def_ro("workspace_bytes", &TaskInfo::workspace_bytes)
      .def_prop_ro("unfused_because",
                   [](const TaskInfo& self) { return decoded(self.unfused_because); })
      .def_ro("bands", &TaskInfo::bands)
      .def("__repr__", [](const TaskInfo& self) {
        return nb::str("<plait.Task {} of {} bytes on {!r}>")
            .format(self.collective, self.bytes, decoded(self.group));
      });
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_port(module);
  bind_task(module);
  GraphClass type(module, "Graph", "Tensor operations, from named inputs to named outputs.");
  nb::class_<Compiled>(module, "CompiledGraph", "Call it with the inputs, by position or name.")
      .def("__call__", call)
      .def("timeline", timeline_of, "One call, measured. For its results, give arrays as out.")
      .def("_run_at", run_at, "addresses"_a, "sizes"_a = std::vector<std::int64_t>(),
           "stream"_a = nb::none())
      .def("_timeline_at", timeline_at, "addresses"_a, "sizes"_a)
      .def_prop_ro("size_names", [](const Compiled& self) { return self.call.size_names(); })
      .def_prop_ro("tasks", [](const Compiled& self) { return self.compiled.tasks(); })
      .def_prop_ro(
          "graph", [](const Compiled& self) { return self.compiled.graph(); },
          "What runs: the graph after its passes.");
  bind_building(type);
  type.def_prop_ro("inputs", [](const Graph& self) { return self.inputs(); });
  type.def_prop_ro("outputs", [](const Graph& self) { return self.outputs(); });
  type.def_prop_ro("size_names", &Graph::size_names);
  type.def("text", [](const Graph& self) { return decoded(self.text()); });
  type.def("graphviz", [](const Graph& self) { return decoded(self.graphviz()); });
  type.def_static(
      "load",
      [](nb::handle path) {
        const std::string file = path_of(path, "path");
        const Runtime& runtime = process_runtime();
        return made_without_gil([&] { return Graph::load(file, runtime); });
      },
      "path"_a, "Reads a binary or JSON graph file.");
  type.def(
      "save",
      [](const Graph& self, nb::handle path, std::optional<bool> weights_file) {
        const std::string file = path_of(path, "path");
        const Graph now = self.snapshot();
        without_gil([&] { now.save(file, {weights_file}); });
      },
      "path"_a, nb::kw_only(), "weights_file"_a = nb::none(),
      "Writes JSON if the name ends in .json, and otherwise the binary form. With weights_file, "
      "large constants go to PATH.safetensors; by default, if they came from such a file or would "
      "not fit.");
  type.def("interpret", interpret, "Like a compiled graph's call, but slow, and the reference.");
  bind_compiling(type, "optimize", optimized, "A new graph: this one after the passes.");
  bind_compiling(type, "compile", compile,
                 "Runs the passes, and compiles the kernels for all sizes.");
  bind_compiling(type, "tune", tune_on,
                 "Every rank calls it, to leave the best split in tuning_folder for compile.",
                 "inputs"_a);
  module.def("supported_operations", [] {
    const Runtime& runtime = process_runtime();
    return made_without_gil([&] { return supported_operations(runtime); });
  });
  module.def("default_passes", [] { return default_passes(process_runtime()); });
}

}  // namespace plait::python
