#include "interfaces/graph/printing.hpp"

#include <iterator>
#include <set>

#include "interfaces/collective/vocabulary.hpp"
#include "interfaces/graph/operator.hpp"
#include "interfaces/graph/require.hpp"

namespace plait::ir {
namespace {

using plait::name_of;

/// Between double quotes, with nothing in it that ends the string or the line.
std::string in_quotes(std::string_view text, std::string_view also_escaped = "") {
  std::string result(1, '"');
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    if (static_cast<unsigned char>(letter) < ' ') {
      result += ' ';
    } else if (also_escaped.find(letter) != std::string_view::npos) {
      result += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      result += letter;
    }
  }
  return result + '"';
}

std::string describe(const Storage& storage) {
  if (storage.unknown) return "unknown";
  std::string text = fmt::format("{} {} {}", name_of(storage.type), ir::describe(storage.shape),
                                 name_of(storage.space));
  if (storage.nz) text += " nz";
  if (storage.rows) text += " rows=" + storage.rows->text();
  if (storage.is_state) text += " state";
  if (storage.slot >= 0) text += fmt::format(" slot={}", storage.slot);
  if (storage.alias) {
    text += fmt::format(" in=s{}+{} strides=({})", storage.alias->root, storage.alias->offset,
                        fmt::join(storage.alias->strides, ","));
  }
  return text;
}

/// A storage, or a window on one, as in `s3[64:128,0:16]`.
std::string describe(const Graph& graph, TensorId id) {
  const Tensor& tensor = graph.tensors[id];
  const bool is_all = graph.is_whole(id);
  std::vector<std::string> ranges;
  for (std::size_t axis = 0; axis < tensor.shape.size() && !is_all; ++axis) {
    const Size& start = tensor.offset[axis];
    ranges.push_back(start.is_constant() ? fmt::format("{}:{}", start, start + tensor.shape[axis])
                                         : fmt::format("{}:+{}", start, tensor.shape[axis]));
  }
  return ranges.empty() ? fmt::format("s{}", tensor.storage)
                        : fmt::format("s{}[{}]", tensor.storage, fmt::join(ranges, ","));
}

std::string attributes_of(const CollectiveNode& node) {
  std::string text = fmt::format(" group={}", in_quotes(node.group));
  if (!node.name.empty()) text += fmt::format(" name={}", in_quotes(node.name));
  if (node.reduces()) text += fmt::format(" {}", name_of(node.reduction));
  if (node.rank != 0) text += fmt::format(" rank={}", node.rank);
  if (node.tag != 0) text += fmt::format(" tag={}", node.tag);
  if (node.is_for_experts()) text += fmt::format(" experts={}", node.experts);
  if (node.bucket >= 0) text += fmt::format(" bucket={}", node.bucket);
  if (!node.members.empty()) text += fmt::format(" members={}", node.members.size());
  return text;
}

std::string attributes_of(const Invocation& call) {
  std::string text;
  for (const auto& [name, value] : call.attributes)
    text += fmt::format(" {}={}", name, describe_attribute(value));
  return text;
}

/// As in `kernel $0 < 4, $1 < n`.
std::string heading_of(const Operation& scope) {
  std::string text(name_of(scope));
  for (std::size_t i = 0; i < scope.sizes.size(); ++i) {
    text += scope.kind == Kind::when
                ? fmt::format(" {} > 0", scope.sizes[i])
                : fmt::format("{} ${} < {}", i == 0 ? "" : ",", scope.variable + i, scope.sizes[i]);
  }
  return scope.label.empty() ? text : fmt::format("{} {}", text, in_quotes(scope.label));
}

std::string attributes_of(const Graph& graph, const Operation& operation) {
  std::string text = operation.collective ? attributes_of(*operation.collective) : "";
  if (operation.kind == Kind::reduce || operation.kind == Kind::atomic_rmw)
    text += fmt::format(" {}", traits_of(operation.function).name);
  if (operation.offset) text += fmt::format(" offset=({})", fmt::join(*operation.offset, ","));
  if (!operation.axes.empty()) text += fmt::format(" axes=({})", fmt::join(operation.axes, ","));
  if (operation.call) text += attributes_of(*operation.call);
  if (!operation.sizes.empty()) text += fmt::format(" sizes=({})", fmt::join(operation.sizes, ","));
  if (operation.transposed[0] || operation.transposed[1])
    text += fmt::format(" transposed=({:d})", fmt::join(operation.transposed, ","));
  if (operation.atomic) text += " atomic_add";
  if (operation.nz_mask != 0) text += fmt::format(" nz_mask={}", operation.nz_mask);
  if (operation.is_nz) text += fmt::format(" is_nz={:d}", *operation.is_nz);
  if (operation.outer != 0)
    text += fmt::format(" outer={} inner={}", operation.outer, operation.inner);
  if (operation.group >= 0 && !operation.is_on_tiles() && !operation.collective)
    text += fmt::format(" group={}", operation.group);
  for (const TensorId output : operation.outputs) {
    const Sizes& valid = graph.tensors[output].valid;
    if (!valid.empty()) text += fmt::format(" valid=({})", fmt::join(valid, ","));
  }
  return text;
}

std::string_view role_of(const Storage& storage) {
  return role_names[static_cast<std::size_t>(storage.role)];
}

}  // namespace

std::string to_text(const Graph& graph) {
  std::string text;
  auto out = std::back_inserter(text);
  std::vector<bool> shown(graph.storages.size());
  std::vector<bool> written(graph.storages.size());
  const auto show = [&](StorageId id) {
    const Storage& storage = graph.storages[id];
    if (shown[id]) return;
    shown[id] = true;
    fmt::format_to(out, "{} s{}{} : {}\n", storage.alias ? "alias" : role_of(storage), id,
                   storage.name.empty() ? "" : fmt::format(" {}", in_quotes(storage.name)),
                   describe(storage));
  };
  for (const Role role : {Role::input, Role::output})
    std::ranges::for_each(graph.ports(role), show);
  for (const Condition& condition : graph.conditions)
    fmt::format_to(out, "require {} >= 0\n", condition.at_least_zero);
  for (const Operation& operation : graph.operations) {
    for (const TensorId input : operation.inputs) {
      if (!written[graph.tensors[input].storage]) show(graph.tensors[input].storage);
    }
    for (const TensorId output : operation.outputs) written[graph.tensors[output].storage] = true;
  }
  std::size_t indent = 2;
  for (const Operation& operation : graph.operations) {
    if (operation.kind == Kind::end) {
      indent = std::max<std::size_t>(indent, 4) - 2;
      continue;
    }
    text.append(indent, ' ');
    if (operation.opens()) {
      text += heading_of(operation) + ":\n";
      indent += 2;
      continue;
    }
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::string storages;
    inputs.reserve(operation.inputs.size());
    for (const TensorId input : operation.inputs) inputs.push_back(describe(graph, input));
    for (const TensorId output : operation.outputs) {
      const StorageId id = graph.tensors[output].storage;
      outputs.push_back(describe(graph, output));
      if (!shown[id]) storages += " : " + describe(graph.storages[id]);
      shown[id] = true;
    }
    if (operation.kind == Kind::check) {
      fmt::format_to(out, "check 0 <= {} < {}\n", operation.sizes[0], operation.sizes[1]);
      continue;
    }
    if (operation.kind == Kind::element) outputs = {fmt::format("@{}", operation.variable)};
    fmt::format_to(out, "{} = {}({}){}{}\n", fmt::join(outputs, ", "), name_of(operation),
                   fmt::join(inputs, ", "), attributes_of(graph, operation), storages);
  }
  return text;
}

std::string to_graphviz(const Graph& graph) {
  std::string text = "digraph plait {\n  node [fontname=\"sans-serif\", fontsize=10];\n";
  auto out = std::back_inserter(text);
  std::set<StorageId> drawn;
  const auto show = [&](StorageId id) {
    if (!drawn.insert(id).second) return;
    const Storage& storage = graph.storages[id];
    const std::string title = storage.role == Role::internal
                                  ? fmt::format("s{}", id)
                                  : fmt::format("{} {}", role_of(storage), storage.name);
    fmt::format_to(out, "  s{} [shape=box, style=filled, fillcolor={}, label={}];\n", id,
                   storage.space == Space::ddr ? "lightblue" : "lightyellow",
                   in_quotes(title + ": " + describe(storage), "&"));
    if (storage.alias)
      fmt::format_to(out, "  s{} -> s{} [style=dashed, dir=none];\n", storage.alias->root, id);
  };
  // A cluster takes every node that is named in it, so storages and edges come after all of them.
  for (std::size_t index = 0; const Operation& operation : graph.operations) {
    if (operation.opens()) {
      fmt::format_to(out, "  subgraph cluster{} {{ label={};\n", index,
                     in_quotes(heading_of(operation), "&"));
    } else if (operation.kind == Kind::end) {
      text += "  }\n";
    } else {
      fmt::format_to(
          out, "  o{} [label={}];\n", index,
          in_quotes(std::string(name_of(operation)) + attributes_of(graph, operation), "&"));
    }
    ++index;
  }
  for (std::size_t index = 0; const Operation& operation : graph.operations) {
    for (const auto* operands : {&operation.inputs, &operation.outputs}) {
      for (const TensorId tensor : *operands) {
        const StorageId id = graph.tensors[tensor].storage;
        show(graph.root_of(tensor));
        show(id);
        text += operands == &operation.inputs ? fmt::format("  s{} -> o{};\n", id, index)
                                              : fmt::format("  o{} -> s{};\n", index, id);
      }
    }
    ++index;
  }
  return text + "}\n";
}

}  // namespace plait::ir
