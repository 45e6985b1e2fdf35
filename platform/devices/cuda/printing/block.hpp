#pragma once

#include "platform/devices/cuda/printing/barriers.hpp"
#include "platform/devices/cuda/printing/plan.hpp"

namespace plait::cuda {

using Texts = std::vector<std::string>;

/// What the printers of all kinds of step share.
struct Block {
  Block(const ir::Kernel& kernel, const Plan& own_plan) : graph(*kernel.graph), plan(own_plan) {}

  /// Of a storage: a pointer, or a tile.
  const std::string& name_of(ir::StorageId root);
  [[nodiscard]] const Home& home_of(const View& view) const { return plan.homes.at(view.root); }

  /// A pointer to the element at these indices; missing or empty ones count as 0.
  std::string address(const View& view, const Texts& indices = {});
  /// The same element, as its wide type.
  std::string value(const View& view, const Texts& indices);
  /// What an elementwise step makes of its inputs' values, as its output's wide type.
  [[nodiscard]] std::string compute(const Step& step, const Texts& values) const;
  /// A fold's identity and function.
  [[nodiscard]] static std::string folding(const Step& step);
  /// The conditions under which a box with these counts has elements.
  Texts has_elements(const Sizes& counts);

  /// These print a barrier if one is needed first.
  void will_read(const View& view) { barriers.access({home_of(view).place}, {}); }
  void will_write(const View& view) { barriers.access({}, {home_of(view).place}); }
  void will_touch(const Step& step);

  const ir::Graph& graph;
  const Plan& plan;
  Code code;
  Barriers barriers{code};

 private:
  std::map<ir::StorageId, std::string> names_;
};

/// Each of these prints one step that has an output.
void print_on_tiles(Block& block, const Step& step, const StepPlan& way);
void print_in_memory(Block& block, const Step& step);

/// Fills an operand's panels. `buffer` chooses between two, if it is prefetched.
void print_staging(Block& block, const Step& product, std::size_t side, const Staging& staging,
                   const std::string& buffer);

}  // namespace plait::cuda
