#pragma once

#include "apps/library/graph/graph_state.hpp"
#include "interfaces/graph/builder.hpp"
#include "interfaces/graph/check.hpp"
#include "plait/graph.hpp"

namespace plait::kit {

/// A graph whose kernels are written by hand.
struct KernelGraph {
  ir::TensorId input(std::string name, const ir::Form& form) {
    return port(std::move(name), form, ir::Role::input);
  }
  ir::TensorId output(std::string name, const ir::Form& form) {
    return port(std::move(name), form, ir::Role::output);
  }
  ir::TensorId state(std::string name, const ir::Form& form) {
    const ir::TensorId tensor = output(std::move(name), form);
    graph->storage_of(tensor).is_state = true;
    return tensor;
  }

  [[nodiscard]] Graph finish() const {
    ir::check(*graph);
    return detail::make_graph(graph);
  }

  std::shared_ptr<ir::Graph> graph = std::make_shared<ir::Graph>();
  ir::Builder build{*graph};

 private:
  // NOLINTNEXTLINE(readability-make-member-function-const): it changes the graph.
  ir::TensorId port(std::string name, const ir::Form& form, ir::Role role) {
    const ir::TensorId tensor = graph->add_tensor(form);
    graph->storage_of(tensor).role = role;
    graph->storage_of(tensor).name = std::move(name);
    return tensor;
  }
};

}  // namespace plait::kit
