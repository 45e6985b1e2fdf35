// The methods of `plait.Tensor` and `plait.Graph` that add collective nodes.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "apps/python/core/graph.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "plait/graph.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

using Options = const CollectiveOptions&;
using Text = const std::string&;

/// Binds `add(self, options, ...)`, with the options as the last keywords.
template <class Self, class Result, class... Own, class... Parameters>
void bind_node(const char* name, Result (*add)(Self&, Options, Own...),
               const Parameters&... parameters) {
  const CollectiveOptions usual;
  nb::borrow<nb::class_<Self>>(nb::type<Self>())
      .def(
          name,
          [add](Self& self, Own... own, Text group, const std::optional<std::string>& node,
                int fusion, std::optional<int> fusion_id) {
            return add(self, {group, node.value_or(""), fusion, fusion_id.value_or(-1)}, own...);
          },
          parameters..., "group"_a = usual.group, "name"_a = nb::none(), "fusion"_a = usual.fusion,
          "fusion_id"_a = nb::none());
}

Op op_of(const Tensor& tensor, Text name) { return Element{.type = tensor.type()}.op(name); }

Tensor add_all_reduce(Tensor& self, Options options, Text op) {
  return self.all_reduce(op_of(self, op), options);
}

Tensor add_reduce(Tensor& self, Options options, Text op, int root) {
  return self.reduce(op_of(self, op), root, options);
}

Tensor add_broadcast(Tensor& self, Options options, int root) {
  return self.broadcast(root, options);
}

Tensor add_all_gather(Tensor& self, Options options, int ranks) {
  return self.all_gather(ranks, options);
}

Tensor add_reduce_scatter(Tensor& self, Options options, int ranks, Text op) {
  return self.reduce_scatter(ranks, op_of(self, op), options);
}

Tensor add_all_to_all(Tensor& self, Options options) { return self.all_to_all(options); }

Tensor add_all_to_all_v(Tensor& self, Options options, nb::handle sent, nb::handle received) {
  return self.all_to_all_v(integers_of(sent, "sent"), integers_of(received, "received"), options);
}

Tensor add_all_to_all_vc(Tensor& self, Options options, nb::handle rows, int rank) {
  const nb::object flat = nb::module_::import_("numpy").attr("ravel")(rows);
  return self.all_to_all_vc(integers_of(flat, "rows"), rank, options);
}

std::pair<Tensor, Tensor> add_dispatch(Tensor& self, Options options, const Tensor& choices,
                                       int experts, int ranks, nb::handle room) {
  return self.dispatch(choices, experts, ranks, size_from(room, "room"), options);
}

Tensor add_combine(Tensor& self, Options options, const Tensor& choices,
                   const std::optional<Tensor>& weights, int experts) {
  return self.combine(choices, weights, experts, options);
}

void add_send(Graph& self, Options options, const Tensor& tensor, int destination, int tag) {
  self.send(tensor, destination, tag, options);
}

Tensor add_receive(Graph& self, Options options, nb::handle dtype, nb::handle shape, int source,
                   int tag) {
  return read_as(dtype,
                 self.receive(type_of(dtype), sizes_of(shape, "shape"), source, tag, options));
}

}  // namespace

void bind_graph_collectives() {
  const nb::kw_only keywords;
  bind_node("all_reduce", add_all_reduce, keywords, "op"_a = "sum");
  bind_node("reduce", add_reduce, keywords, "op"_a = "sum", "root"_a = 0);
  bind_node("broadcast", add_broadcast, keywords, "root"_a = 0);
  bind_node("all_gather", add_all_gather, "ranks"_a, keywords);
  bind_node("reduce_scatter", add_reduce_scatter, "ranks"_a, keywords, "op"_a = "sum");
  bind_node("all_to_all", add_all_to_all, keywords);
  bind_node("all_to_all_v", add_all_to_all_v, "sent"_a, "received"_a, keywords);
  bind_node("all_to_all_vc", add_all_to_all_vc, "rows"_a, "rank"_a, keywords);
  bind_node("dispatch", add_dispatch, "choices"_a, keywords, "experts"_a, "ranks"_a, "room"_a);
  bind_node("combine", add_combine, "choices"_a, "weights"_a = nb::none(), keywords, "experts"_a);
  bind_node("send", add_send, "tensor"_a, "destination"_a, keywords, "tag"_a = 0);
  bind_node("receive", add_receive, "dtype"_a, "shape"_a, "source"_a, keywords, "tag"_a = 0);
}

}  // namespace plait::python
