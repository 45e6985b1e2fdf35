// Loading and saving graphs.

#include "platform/formats/graph_file.hpp"

#include "apps/library/graph/graph_state.hpp"
#include "interfaces/host/text.hpp"
#include "platform/formats/weights_file.hpp"
#include "platform/os/file.hpp"
#include "platform/os/read_file.hpp"

namespace plait {

Graph detail::load_graph(const std::filesystem::path& path, Operators operators) {
  const std::string bytes = read_file(path, most_graph_file_bytes);
  auto graph = naming_file("load", path, [&] {
    return std::make_shared<ir::Graph>(parse_graph(bytes, operators, weights_path_of(path)));
  });
  return Access::graph(std::make_shared<GraphState>(
      GraphState{.shared = std::move(graph), .operators = std::move(operators)}));
}

Graph Graph::load(const std::filesystem::path& path) {
  return detail::load_graph(path, builtin_operators());
}

Graph Graph::load(const std::filesystem::path& path, const Runtime& runtime) {
  return detail::load_graph(path, Graph(runtime).state_->operators);
}

void Graph::save(const std::filesystem::path& path, SaveOptions options) const {
  naming_file("save", path, [&] {
    const bool is_json = lower_case(path.string()).ends_with(".json");
    const GraphFormat format = is_json ? GraphFormat::json : GraphFormat::binary;
    if (options.weights_file.value_or(needs_weights_file(state_->graph())))
      return save_with_weights(state_->graph(), format, path);
    const std::string bytes = format_graph(state_->graph(), format);
    replace_file(path, {std::as_bytes(std::span(bytes))});
  });
}

}  // namespace plait
