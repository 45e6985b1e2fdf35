// `plait.Graph` and `plait.CompiledGraph`.

#include "apps/python/core/graph.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/gil.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/graph_call.hpp"
#include "apps/python/core/options.hpp"
#include "apps/python/core/runtime.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

using Class = nb::class_<Graph>;

struct Compiled {
  CompiledGraph compiled;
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

/// Binds `act(runtime, graph, options)`, which runs without the GIL, with the options as keywords.
template <class Act>
void bind_compiling(Class& type, const char* name, Act act, const char* text) {
  type.def(
      name,
      [act](const Graph& self, std::optional<std::vector<std::string>> passes, std::string profile,
            const std::optional<std::string>& strategy, int threads, bool deterministic) {
        const CompileOptions options{std::move(passes), std::move(profile), strategy.value_or(""),
                                     threads, deterministic};
        const Runtime& runtime = process_runtime();
        return made_without_gil([&] { return act(runtime, self, options); });
      },
      "passes"_a = nb::none(), nb::kw_only(), "profile"_a = "host", "strategy"_a = nb::none(),
      "threads"_a = 0, "deterministic"_a = false, text);
}

Compiled compile(const Runtime& runtime, const Graph& graph, const CompileOptions& options) {
  CompiledGraph compiled(runtime, graph, options);
  GraphCall call(compiled.graph());
  return {std::move(compiled), std::move(call)};
}

void check_process(const Compiled& self) {
  if (self.process != ::getpid())
    refuse_value("the graph was compiled before this process was forked; compile it here");
}

nb::object call(Compiled& self, const nb::args& arrays, const nb::kwargs& keywords) {
  check_process(self);
  return self.call(arrays, keywords,
                   [&](auto inputs, auto outputs) { self.compiled.run(inputs, outputs); });
}

void run_at(Compiled& self, const std::vector<std::uintptr_t>& addresses) {
  check_process(self);
  self.call.at(addresses, [&](auto inputs, auto outputs) { self.compiled.run(inputs, outputs); });
}

nb::object interpret(const Graph& self, const nb::args& arrays, const nb::kwargs& keywords) {
  return GraphCall(self)(arrays, keywords,
                         [&](auto inputs, auto outputs) { self.interpret(inputs, outputs); });
}

Tensor input(Graph& self, const std::string& name, nb::handle dtype, nb::handle shape, bool batched,
             bool nz) {
  return self.input(name, type_of(dtype), integers_of(shape, "shape"), {batched, nz});
}

Tensor constant(Graph& self, nb::handle values) {
  const Array array = borrow_array(values, Use::read, "values");
  return self.constant({array.data, array.count, type_of(array, "values")}, array.shape);
}

void atomic_add(Graph& self, const std::string& name, nb::handle shape, const Tensor& value,
                nb::handle offset) {
  self.atomic_add(name, integers_of(shape, "shape"), value,
                  offset.is_none() ? Shape(value.shape().size()) : integers_of(offset, "offset"));
}

Tensor assemble(Graph& self, nb::handle shape, const std::vector<Tensor>& parts,
                const nb::iterable& offsets) {
  std::vector<Shape> places;
  for (const nb::handle offset : offsets) places.push_back(integers_of(offset, "an offset"));
  return self.assemble(integers_of(shape, "shape"), parts, places);
}

void bind_building(Class& type) {
  type.def(nb::init<>());
  type.def("input", input, "name"_a, "dtype"_a, "shape"_a, nb::kw_only(), "batched"_a = false,
           "nz"_a = false, "If it is batched, a call may bring fewer rows than shape[0].");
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
}

/// Names from a file need not be UTF-8.
nb::object text_of(const std::string& bytes) {
  return nb::bytes(bytes.data(), bytes.size()).attr("decode")("utf-8", "backslashreplace");
}

void bind_port(nb::module_& module) {
  nb::class_<Port>(module, "Port", "An input or output, at the largest batch.")
      .def_prop_ro("name", [](const Port& self) { return text_of(self.name); })
      .def_prop_ro("dtype", [](const Port& self) { return dtype_name(self.type); })
      .def_prop_ro("shape", [](const Port& self) { return tuple_of(self.shape); })
      .def_ro("batched", &Port::batched)
      .def_ro("accumulates", &Port::accumulates)
      .def("__repr__", [](const Port& self) {
        return nb::str("<plait.Port {!r} {} {}>")
            .format(text_of(self.name), dtype_name(self.type), tuple_of(self.shape));
      });
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_port(module);
  Class type(module, "Graph", "Tensor operations, from named inputs to named outputs.");
  nb::class_<Compiled>(module, "CompiledGraph", "Call it with the inputs, by position or name.")
      .def("__call__", call)
      .def("_run_at", run_at, "addresses"_a)
      .def_prop_ro(
          "graph", [](const Compiled& self) { return self.compiled.graph(); },
          "What runs: the graph after its passes.");
  bind_building(type);
  type.def_prop_ro("inputs", [](const Graph& self) { return self.inputs(); });
  type.def_prop_ro("outputs", [](const Graph& self) { return self.outputs(); });
  type.def("text", [](const Graph& self) { return text_of(self.text()); });
  type.def("graphviz", [](const Graph& self) { return text_of(self.graphviz()); });
  type.def_static(
      "load",
      [](nb::handle path) {
        const std::string file = path_of(path, "path");
        return made_without_gil([&] { return Graph::load(file); });
      },
      "path"_a, "Reads a binary or JSON graph file.");
  type.def(
      "save",
      [](const Graph& self, nb::handle path) {
        const std::string file = path_of(path, "path");
        without_gil([&] { self.save(file); });
      },
      "path"_a, "Writes JSON if the name ends in .json, and otherwise the binary form.");
  type.def("interpret", interpret, "Like a compiled graph's call, but slow, and the reference.");
  bind_compiling(type, "optimize", optimize, "A new graph: this one after the passes.");
  bind_compiling(type, "compile", compile, "Runs the passes, and binds the tiles to kernels.");
  module.def("default_passes", default_passes);
}

}  // namespace plait::python
