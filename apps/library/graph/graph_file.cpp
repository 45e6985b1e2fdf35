// Loading and saving graphs.

#include "platform/formats/graph_file.hpp"

#include "apps/library/graph/graph_state.hpp"
#include "interfaces/host/text.hpp"
#include "platform/os/file.hpp"
#include "platform/os/read_file.hpp"

namespace plait {

Graph Graph::load(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, most_graph_file_bytes);
  return naming_file("load", path, [&] {
    return detail::make_graph(std::make_shared<ir::Graph>(parse_graph(bytes)));
  });
}

void Graph::save(const std::filesystem::path& path) const {
  naming_file("save", path, [&] {
    const bool is_json = lower_case(path.string()).ends_with(".json");
    const std::string bytes =
        format_graph(state_->graph(), is_json ? GraphFormat::json : GraphFormat::binary);
    replace_file(path, {std::as_bytes(std::span(bytes))});
  });
}

}  // namespace plait
