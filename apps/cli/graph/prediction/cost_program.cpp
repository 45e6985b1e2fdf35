#include "apps/cli/graph/prediction/cost_program.hpp"

#include <fmt/format.h>

#include "interfaces/graph/kernel.hpp"
#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"
#include "interfaces/graph/usage.hpp"

namespace plait {
namespace {

class CostWriter {
 public:
  CostWriter(CostProgram& program, const ir::Graph& graph, const PortContents& contents,
             std::int64_t trips)
      : program_(program),
        formulas_(program.formulas),
        graph_(graph),
        usage_(usage_of(graph)),
        contents_(contents),
        trips_(trips) {}

  void add(const ir::Operation& operation) {
    if (operation.opens()) return open(operation);
    if (operation.kind == Kind::element) return add_element(operation);
    if (operation.is_collective()) return note("collectives take no time; see plait plan for them");
    if (!operation.is_control()) return add_work(operation);
    if (operation.kind != Kind::end) return;
    program_.steps[open_.back()].end = program_.steps.size();
    open_.pop_back();
  }

 private:
  using Kind = ir::Kind;
  using Space = ir::Space;
  using Step = CostProgram::Step;
  using Register = CostProgram::Register;

  /// A cube multiplies whole blocks of 16 by 16, and a vector instruction takes 256 bytes.
  static constexpr std::int64_t cube_block = 16;
  static constexpr std::int64_t vector_bytes = 256;

  void note(std::string text) {
    if (std::ranges::count(program_.notes, text) == 0) program_.notes.push_back(std::move(text));
  }

  /// The storage that it depends on, if it is one with unknown contents.
  [[nodiscard]] std::optional<ir::StorageId> unknown_in(const Size& size) const {
    std::optional<ir::StorageId> storage;
    ir::for_each_leaf(size, [&](const ir::Atom& atom) {
      if (atom.is_variable() && unknown_.contains(atom.variable))
        storage = unknown_.at(atom.variable);
    });
    return storage;
  }

  /// `subject` is a plural.
  Register add_or_assume(const Size& size, const Size& assumed, std::string_view subject,
                         std::string_view assumption) {
    const std::optional<ir::StorageId> source = unknown_in(size);
    if (!source) return formulas_.add(size);
    const std::string& name = graph_.storages[*source].name;
    note(usage_[*source].writes > 0 || name.empty()
             ? fmt::format("{} that depend on what the run computes {}", subject, assumption)
             : fmt::format(R"({0} that depend on "{1}" {2}; give --input {1}=FILE.npy)", subject,
                           name, assumption));
    return formulas_.add(assumed);
  }

  void open(const ir::Operation& scope) {
    Step step{.code = scope.kind == Kind::kernel ? Step::Code::kernel
                      : scope.kind == Kind::when ? Step::Code::branch
                                                 : Step::Code::repeat,
              .operation = &scope};
    const std::string trips =
        fmt::format("make {} trip{} (--trips)", trips_, trips_ == 1 ? "" : "s");
    for (const Size& count : scope.sizes)
      step.counts.push_back(scope.kind == Kind::when
                                ? add_or_assume(count, 1, "branches", "are taken")
                                : add_or_assume(count, trips_, "loops", trips));
    for (std::size_t i = 0; i < scope.variables(); ++i)
      step.variables.push_back(formulas_.declare(scope.variable + i));
    open_.push_back(program_.steps.size());
    program_.steps.push_back(std::move(step));
  }

  void add_element(const ir::Operation& element) {
    const ir::Alias layout = layout_of(graph_, element.inputs[0]);
    const ir::Storage& root = graph_.storages[layout.root];
    const auto given = contents_.find(root.name);
    const bool is_known =
        usage_[layout.root].writes == 0 && (root.data || given != contents_.end());
    if (const auto source = is_known ? unknown_in(layout.offset) : layout.root) {
      unknown_[element.variable] = *source;
      return;
    }
    const Register place = formulas_.add(layout.offset);
    program_.steps.push_back(
        {.code = Step::Code::element,
         .operation = &element,
         .variables = {formulas_.declare(element.variable)},
         .contents = root.data ? std::span<const std::byte>(*root.data) : given->second,
         .place = place});
  }

  Register extent_of(const ir::Form& form, std::size_t axis) {
    return add_or_assume(form.count(axis), form.shape[axis], "windows", "are full");
  }

  /// Its last two extents are rounded up to `block`.
  Register volume_of(const ir::Form& form, std::int64_t block = 1) {
    Register volume = formulas_.constant(1);
    for (std::size_t axis = 0; axis < form.shape.size(); ++axis) {
      const Register extent = extent_of(form, axis);
      const bool is_rounded = block > 1 && axis + 2 >= form.shape.size();
      volume = formulas_.multiply(volume, is_rounded ? formulas_.round_up(extent, block) : extent);
    }
    return volume;
  }

  [[nodiscard]] Register width_of(ir::TensorId tensor) const {
    return formulas_.constant(static_cast<std::int64_t>(size_of(graph_.type_of(tensor))));
  }
  [[nodiscard]] bool is_in_ddr(ir::TensorId tensor) const {
    return !is_in_core(graph_.space_of(tensor));
  }
  [[nodiscard]] bool is_in_cube(ir::TensorId tensor) const {
    return !is_in_ddr(tensor) && graph_.space_of(tensor) != Space::ub;
  }

  void add_work(const ir::Operation& operation) {
    const bool copies = operation.views() || operation.assembles();
    std::vector<ir::TensorId> operands = operation.inputs;
    std::ranges::copy(operation.outputs, std::back_inserter(operands));
    const auto has_no_buffer = [&](ir::TensorId id) { return graph_.space_of(id) == Space::tile; };
    ir::require(operation.kind != Kind::matmul && !operation.call &&
                    (copies || operation.inputs.empty() || is_tiled(graph_, operation)) &&
                    std::ranges::none_of(operands, has_no_buffer),
                "this {} has no tiles in the chip's buffers yet; run all passes",
                name_of(operation));

    Step step{.operation = &operation, .amount = formulas_.constant(0)};
    step.ddr_bytes = step.amount;
    // A gather reads only the rows that it gives.
    const auto form_of = [&](ir::TensorId tensor) {
      if (copies) return copied_form(graph_, operation);
      return graph_.form_of(
          (operation.kind == Kind::gather || operation.kind == Kind::gather_along) &&
                  tensor == operands[0]
              ? operands.back()
              : tensor);
    };
    Register widest = step.amount;
    for (const ir::TensorId tensor : operands) {
      const Register bytes = formulas_.multiply(volume_of(form_of(tensor)), width_of(tensor));
      if (is_in_ddr(tensor)) step.ddr_bytes = formulas_.sum(step.ddr_bytes, bytes);
      widest = formulas_.max(widest, bytes);
    }
    const bool moves = copies || operation.kind == Kind::to_l0;
    if (operation.multiplies()) {
      count_products(step);
    } else if (moves && (is_in_cube(operands[0]) || is_in_cube(operands.back()))) {
      step.code = Step::Code::cube;
    } else if (!moves || !(is_in_ddr(operands[0]) || is_in_ddr(operands.back()))) {
      step.amount = formulas_.round_up(widest, vector_bytes);
      step.scale = 0.25;
    }
    for (const std::size_t scope : open_)
      program_.steps[scope].uses_cube |= step.code == Step::Code::cube;
    program_.steps.push_back(std::move(step));
  }

  void count_products(Step& step) {
    const ir::Operation& multiply = *step.operation;
    const ir::Form left = graph_.form_of(multiply.inputs[0]);
    const ir::Form right = graph_.form_of(multiply.inputs[1]);
    const Register depth =
        formulas_.min(extent_of(left, left.shape.size() - (multiply.transposed[0] ? 2 : 1)),
                      extent_of(right, right.shape.size() - (multiply.transposed[1] ? 1 : 2)));
    const auto width = static_cast<double>(size_of(left.type));
    step.code = Step::Code::cube;
    step.amount = formulas_.multiply(volume_of(graph_.form_of(multiply.output()), cube_block),
                                     formulas_.round_up(depth, cube_block));
    step.scale = width > 2 ? 2 * width : width;
  }

  CostProgram& program_;
  ir::Formulas& formulas_;
  const ir::Graph& graph_;
  std::vector<ir::Usage> usage_;
  const PortContents& contents_;
  std::int64_t trips_;
  /// The steps of the open scopes.
  std::vector<std::size_t> open_;
  /// For each element that has no value here, the storage whose contents it lacks.
  std::map<std::uint32_t, ir::StorageId> unknown_;
};

}  // namespace

CostProgram::CostProgram(const ir::Graph& graph, const PortContents& contents, std::int64_t trips)
    : size_names(graph.size_names()), formulas(size_names) {
  ir::require(std::ranges::none_of(graph.storages, &ir::Storage::unknown),
              "some shapes are not known; run all passes");
  CostWriter writer(*this, graph, contents, trips);
  for (const ir::Operation& operation : graph.operations) writer.add(operation);
}

}  // namespace plait
