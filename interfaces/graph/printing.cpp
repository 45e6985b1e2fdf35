#include "interfaces/graph/printing.hpp"

#include <fmt/format.h>

#include <iterator>
#include <set>

#include "interfaces/collective/vocabulary.hpp"

namespace plait::ir {
namespace {

using plait::name_of;

std::string describe(const Extent& extent) {
  if (extent.per_batch == 0) return fmt::to_string(extent.shift);
  return fmt::format("{}batch{}", extent.per_batch == 1 ? "" : fmt::format("{}*", extent.per_batch),
                     extent.shift == 0 ? "" : fmt::format("{:+}", extent.shift));
}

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
  if (storage.rows) text += " rows=" + describe(*storage.rows);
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
  std::vector<std::string> ranges;
  for (std::size_t axis = 0; axis < tensor.shape.size() && !graph.is_whole(id); ++axis)
    ranges.push_back(
        fmt::format("{}:{}", tensor.offset[axis], tensor.offset[axis] + tensor.shape[axis]));
  return ranges.empty() ? fmt::format("s{}", tensor.storage)
                        : fmt::format("s{}[{}]", tensor.storage, fmt::join(ranges, ","));
}

std::string attributes_of(const CollectiveNode& node) {
  std::string text = fmt::format(" group={}", in_quotes(node.group));
  if (!node.name.empty()) text += fmt::format(" name={}", in_quotes(node.name));
  if (node.reduces()) text += fmt::format(" {}", name_of(node.reduction));
  if (node.rank != 0) text += fmt::format(" rank={}", node.rank);
  if (node.tag != 0) text += fmt::format(" tag={}", node.tag);
  if (node.bucket >= 0) text += fmt::format(" bucket={}", node.bucket);
  return text;
}

std::string attributes_of(const Graph& graph, const Operation& operation) {
  std::string text = operation.collective ? attributes_of(*operation.collective) : "";
  if (operation.kind == Kind::reduce || operation.kind == Kind::atomic_rmw)
    text += fmt::format(" {}", traits_of(operation.function).name);
  if (operation.offset) text += fmt::format(" offset=({})", fmt::join(*operation.offset, ","));
  if (!operation.axes.empty()) text += fmt::format(" axes=({})", fmt::join(operation.axes, ","));
  if (operation.epsilon != 0) text += fmt::format(" epsilon={}", operation.epsilon);
  if (operation.transposed[0] || operation.transposed[1])
    text += fmt::format(" transposed=({:d})", fmt::join(operation.transposed, ","));
  if (operation.atomic) text += " atomic_add";
  if (operation.nz_mask != 0) text += fmt::format(" nz_mask={}", operation.nz_mask);
  if (operation.is_nz) text += fmt::format(" is_nz={:d}", *operation.is_nz);
  if (operation.outer != 0)
    text += fmt::format(" outer={} inner={}", operation.outer, operation.inner);
  if (operation.group >= 0 && operation.block < 0 && !operation.collective)
    text += fmt::format(" group={}", operation.group);
  std::vector<std::string> valid;
  for (const Extent& extent : graph.tensors[operation.output()].valid)
    valid.push_back(describe(extent));
  if (!valid.empty()) text += fmt::format(" valid=({})", fmt::join(valid, ","));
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
  std::int32_t block = -1;
  for (const Operation& operation : graph.operations) {
    std::vector<std::string> inputs;
    for (const TensorId input : operation.inputs) {
      show(graph.tensors[input].storage);
      inputs.push_back(describe(graph, input));
    }
    if (std::exchange(block, operation.block) != operation.block)
      text += block < 0 ? "in no block:\n" : fmt::format("block {}:\n", block);
    const StorageId written = graph.tensors[operation.output()].storage;
    fmt::format_to(out, "  {} = {}({}){}{}\n", describe(graph, operation.output()),
                   name_of(operation), fmt::join(inputs, ", "), attributes_of(graph, operation),
                   shown[written] ? "" : fmt::format(" : {}", describe(graph.storages[written])));
    shown[written] = true;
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
  for (std::size_t index = 0; const Operation& operation : graph.operations) {
    fmt::format_to(
        out, "  o{} [label={}];\n", index,
        in_quotes(std::string(name_of(operation)) + attributes_of(graph, operation), "&"));
    for (const TensorId tensor : operation.inputs) {
      show(graph.root_of(tensor));
      show(graph.tensors[tensor].storage);
      fmt::format_to(out, "  s{} -> o{};\n", graph.tensors[tensor].storage, index);
    }
    show(graph.root_of(operation.output()));
    show(graph.tensors[operation.output()].storage);
    fmt::format_to(out, "  o{} -> s{};\n", index++, graph.tensors[operation.output()].storage);
  }
  return text + "}\n";
}

}  // namespace plait::ir
